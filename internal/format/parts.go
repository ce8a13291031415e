package format

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/internal/format/ogr"
	"github.com/firn/firn/internal/format/shapefile"
	"github.com/firn/firn/internal/format/source"
)

const geodatabaseExtension = ".gdb"

// partSuffixes follow the stem of a dataset's main file, by its extension.
var partSuffixes = map[string][]string{
	".shp": shapefile.SidecarSuffixes,
	".tab": {".dat", ".dbf", ".map", ".id", ".ind"},
	".mif": {".mid"},
	".gml": {".xsd", ".gfs"},
}

// IsFolder reports whether path is a local folder that is one dataset: a file geodatabase.
func IsFolder(path string) bool {
	if source.Extension(path) != geodatabaseExtension {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Parts lists the other files that make up the local dataset at path, in whatever letter case they
// exist: the sidecars of a Shapefile, a MapInfo table or a GML file, or all the files of a geodatabase's
// folder but its locks. A file that is kept as bytes is an asset alone, whatever its parts.
func Parts(path string) []string {
	if IsFolder(path) {
		var parts []string
		entries, _ := os.ReadDir(path) // reading the dataset reports a folder that cannot be listed
		for _, entry := range entries {
			if entry.Type().IsRegular() && source.Extension(entry.Name()) != ".lock" && !strings.HasPrefix(entry.Name(), ".") {
				parts = append(parts, filepath.Join(path, entry.Name()))
			}
		}
		return parts
	}
	suffixes := partSuffixes[source.Extension(path)]
	if suffixes == nil || source.Extension(path) == ".tab" && !ogr.IsMapInfoTable(path) {
		return nil
	}
	return source.Siblings(source.Stem(path), suffixes...)
}

// HasNotes reports whether the local file at path has parts with metadata that a GIS added. Firn does not store those.
func HasNotes(path string) bool {
	return source.Extension(path) == ".shp" && len(source.Siblings(source.Stem(path), shapefile.NoteSuffixes...)) > 0
}

// MainFile returns the dataset that the local file at path is a part of, or else path itself. For
// any file in a geodatabase, a lock too, that is its folder.
func MainFile(path string) string {
	if folder := filepath.Dir(path); IsFolder(folder) {
		return folder
	}
	for _, extension := range [...]string{".shp", ".tab", ".mif", ".gml"} {
		at := slices.IndexFunc(partSuffixes[extension], func(suffix string) bool {
			return len(path) > len(suffix) && strings.EqualFold(path[len(path)-len(suffix):], suffix)
		})
		if at < 0 {
			continue
		}
		found := source.Siblings(path[:len(path)-len(partSuffixes[extension][at])], extension)
		if len(found) > 0 && (extension != ".tab" || ogr.IsMapInfoTable(found[0])) {
			return found[0]
		}
	}
	return path
}

// Stat is [os.Stat], except that a geodatabase's folder has the size of all its parts, and the time of the latest.
func Stat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil || !IsFolder(path) {
		return info, err
	}
	whole := folderInfo{FileInfo: info}
	for _, part := range Parts(path) {
		if info, err = os.Stat(part); err != nil {
			return nil, err
		}
		if whole.size += info.Size(); info.ModTime().After(whole.changed) {
			whole.changed = info.ModTime()
		}
	}
	return whole, nil
}

type folderInfo struct {
	fs.FileInfo
	size    int64
	changed time.Time
}

func (f folderInfo) Size() int64        { return f.size }
func (f folderInfo) ModTime() time.Time { return f.changed }
