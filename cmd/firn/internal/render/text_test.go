package render

import (
	"errors"
	"strings"
	"testing"
)

func TestUsersTextCannotDriveTheTerminal(t *testing.T) {
	var got strings.Builder
	NewPrinter(&got).Printf("%s %s %s %d\n", "a\x1b[2Jb\nc", Red.On("José\u202e"), errors.New("\r\x9b"), 7)
	if want := `a\x1b[2Jb\nc José\u202e \r` + "\ufffd 7\n"; got.String() != want {
		t.Errorf("got %q, want %q", got.String(), want)
	}
}

func TestTableAlignsByWidthOnScreen(t *testing.T) {
	table := Table{Header: []string{"NAME", "", "ROWS"}, Right: []int{2}, MaxWidth: 6}
	table.Row("東京", "", 5)
	table.Row("Barcelona", "", Number(12000))
	var got strings.Builder
	NewPrinter(&got).Table(&table)
	if want := "NAME      ROWS\n東京         5\nBarce…  12,000\n"; got.String() != want {
		t.Errorf("got\n%s\nwant\n%s", got.String(), want)
	}
}
