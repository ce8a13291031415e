package cli

import (
	"strings"
	"testing"
)

func TestHelpEndsInExamples(t *testing.T) {
	for _, cmd := range visibleCommands(newRoot(&app{})) {
		if cmd.Example == "" || !strings.HasSuffix(cmd.UsageString(), cmd.Example+"\n") {
			t.Errorf("the help of %q does not end in examples", cmd.CommandPath())
		}
	}
}
