package worktree

import (
	"fmt"
	"strings"
	"testing"
)

// A case lists files as path=digest, and entries and assets as path=id:digest. A file in brackets is ignored.
func TestReconcile(t *testing.T) {
	for _, c := range []struct{ name, base, target, folder, want string }{
		{"clean", "a=A:1", "a=A:1", "a=1", "a tracked a"},
		{"edited", "a=A:1", "a=A:1", "a=2", "a modified a"},
		{"not read", "a=A:1", "a=A:1", "a=", "a modified a"},
		{"deleted", "a=A:1", "a=A:1", "", "a deleted a"},
		{"never held", "", "a=A:1", "", "a absent a"},
		{"new", "", "", "a=1 [b=1]", "a untracked; b ignored"},
		{"a rule does not untrack", "a=A:1", "a=A:1", "[a=2]", "a modified a"},
		{"equal without an index", "", "a=A:1", "a=1", "a tracked a"},
		{"unequal without an index", "", "a=A:1", "a=2", "a conflict a"},
		{"overtaken", "a=A:1", "a=A:2", "a=1", "a other_version a"},
		{"overtaken and edited", "a=A:1", "a=A:2", "a=3", "a conflict a"},
		{"overtaken and deleted", "a=A:1", "a=A:2", "", "a absent a"},
		{"the same edit on both sides", "a=A:1", "a=A:2", "a=2", "a tracked a"},
		{"removed elsewhere", "a=A:1", "", "a=1", "a other_version"},
		{"removed elsewhere and edited", "a=A:1", "", "a=2", "a conflict"},
		{"a stand-in for a file that is gone", "a=A:1 b=A:1", "a=A:1", "b=1", "b other_version a"},
		{"renamed", "a=A:1", "a=A:1", "b=1", "b renamed a from a"},
		{"renamed without an index", "", "a=A:1", "b=1", "b renamed a from a"},
		{"renamed and copied", "a=A:1", "a=A:1", "b=1 c=1", "b renamed a from a; c untracked"},
		{"copied", "a=A:1", "a=A:1", "a=1 b=1", "a tracked a; b untracked"},
		{"renamed and edited", "a=A:1", "a=A:1", "b=2", "a deleted a; b untracked"},
		{"renamed to an ignored name", "a=A:1", "a=A:1", "[b=1]", "a deleted a; b ignored"},
		{"renamed while overtaken", "a=A:1", "a=A:2", "b=1", "b other_version a from a"},
		{"renamed after a rollback left it", "a=A:1", "", "b=1", "b other_version from a"},
		{"a rename rolled back", "b=A:1", "a=A:1", "b=1", "b other_version a"},
		{"a rename rolled back, and edited", "b=A:1", "a=A:1", "b=2", "b modified a"},
		{"replaced", "a=A:1 b=A:2", "b=A:2", "[a=1] b=2", "a ignored; b tracked b"},
		{"replaced, and not yet ignored", "a=A:1", "b=A:2", "a=1 b=2", "a other_version; b tracked b"},
		{"a replacement rolled back", "a=A:1 b=A:2", "a=A:1", "[a=1] b=2", "a tracked a; b other_version"},
		{"in the place of an asset that is held elsewhere", "b=A:1", "a=A:1", "a=2 b=1", "a conflict; b other_version a"},
		{"another asset's file at the same path", "a=B:2", "a=A:1", "a=2", "a other_version a"},
	} {
		base, target, folder := map[string]Entry{}, Target{Assets: map[string]Asset{}}, map[string]File{}
		assetOf := func(text string) Asset {
			parts := strings.FieldsFunc(text, func(r rune) bool { return r == '=' || r == ':' })
			return Asset{Key: parts[0], ID: parts[1], Digest: parts[2]}
		}
		for text := range strings.FieldsSeq(c.base) {
			base[assetOf(text).Key] = assetOf(text).entry("")
		}
		for text := range strings.FieldsSeq(c.target) {
			target.Assets[assetOf(text).Key] = assetOf(text)
		}
		for text := range strings.FieldsSeq(c.folder) {
			name, digest, _ := strings.Cut(strings.Trim(text, "[]"), "=")
			file := File{Digest: digest}
			if text[0] == '[' {
				file.Ignored = listedReason
			}
			folder[name] = file
		}
		var got []string
		for _, item := range Reconcile(base, target, folder) {
			text := strings.TrimSpace(fmt.Sprint(item.Path, " ", item.State, " ", item.Key))
			if item.From != "" {
				text += " from " + item.From
			}
			got = append(got, text)
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
