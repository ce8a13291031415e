package disk

import (
	"io"
	"os"
	"path/filepath"
)

// IsFile reports whether an ordinary file, or a link to one, is at path.
func IsFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// IsDir reports whether a folder, or a link to one, is at path.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// RealPath makes a path absolute, and resolves links in as much of it as exists.
func RealPath(path string) (string, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if real, err := filepath.EvalSymlinks(abs); err == nil {
		return real, nil
	}
	if filepath.Dir(abs) == abs {
		return abs, nil
	}
	dir, err := RealPath(filepath.Dir(abs))
	return filepath.Join(dir, filepath.Base(abs)), err
}

// ReadStart returns up to so many bytes of a file, and none if it cannot be read.
func ReadStart(path string, most int64) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, most))
	return start
}
