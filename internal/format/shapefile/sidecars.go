package shapefile

import (
	"strings"

	"github.com/firn/firn/internal/format/source"
)

// SidecarSuffixes follow the stem of a Shapefile: its other parts, then the indexes and notes that GIS programs add.
var SidecarSuffixes = []string{".shx", ".dbf", ".prj", ".cpg", ".shp.xml", ".qpj", ".qmd", ".qix", ".sbn", ".sbx", ".fbn", ".fbx", ".ain", ".aih", ".ixs", ".mxs"}

// Sidecars lists the other files of the Shapefile at path, in whatever letter case they exist.
func Sidecars(path string) []string {
	if source.Extension(path) != ".shp" {
		return nil
	}
	return source.Siblings(source.Stem(path), SidecarSuffixes...)
}

// IsSidecar reports whether path is part of a Shapefile beside it.
func IsSidecar(path string) bool {
	for _, suffix := range SidecarSuffixes {
		if cut := len(path) - len(suffix); cut > 0 && strings.EqualFold(path[cut:], suffix) {
			return len(source.Siblings(path[:cut], ".shp")) > 0
		}
	}
	return false
}
