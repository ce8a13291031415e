package star

import (
	"path"
	"strings"
)

// Extension ends the name of a migration file, and MaxFileSize bounds it.
const (
	Extension   = ".star"
	MaxFileSize = 4 << 20
)

// SplitName takes apart a name of the form NNNN_slug plus an extension in any letter case.
func SplitName(name, ext string) (version, slug string, ok bool) {
	if !strings.EqualFold(path.Ext(name), ext) {
		return "", "", false
	}
	version, slug, _ = strings.Cut(name[:len(name)-len(ext)], "_")
	return version, slug, len(version) == 4 && strings.Trim(version, "0123456789") == "" && slug != ""
}
