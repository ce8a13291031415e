package csv

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func splitRecords(text string) (records []string, err error) {
	r := csvRecords{text: []byte(text), separator: ','}
	for r.next() {
		records = append(records, fmt.Sprintf("%q", r.cells))
	}
	return records, r.err
}

func TestCSVIsCutOnlyBetweenRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`(( ?"([a,\r\n]|"")*" ?|a[a" ]*)?(,|\n|\r\n|\r)){0,12}`).Draw(t, "text")
		want, err := splitRecords(text)
		if err != nil {
			t.Fatal(err)
		}
		for window := range len(text) {
			n := wholeRecords([]byte(text[:window]), ',')
			head, headErr := splitRecords(text[:n])
			tail, tailErr := splitRecords(text[n:])
			if headErr != nil || tailErr != nil || !slices.Equal(append(head, tail...), want) {
				t.Fatalf("cut at %d of %d: %v then %v, want %v", n, window, head, tail, want)
			}
		}
	})
}
