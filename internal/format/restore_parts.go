package format

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
)

// PartWriter takes one file of a dataset: by its name if that is a folder, and else by its extension.
type PartWriter func(name string, content io.Reader) error

// RestoreDataset replaces the dataset at path with the files that feed gives, whole or not at all.
// Before is that of [Restore].
func RestoreDataset(path string, before func() error, feed func(PartWriter) error) error {
	if source.Extension(path) == geodatabaseExtension {
		return restoreFolder(path, before, feed)
	}
	return sink.WriteFile(path, before, func(file *sink.File) error {
		file.Obsolete = Parts(path)
		return feed(func(extension string, content io.Reader) (err error) {
			var to io.Writer = file
			if part := source.Stem(path) + extension; !strings.EqualFold(part, path) {
				file.Obsolete = slices.DeleteFunc(file.Obsolete, func(old string) bool { return old == part })
				if to, err = file.Sidecar(part); err != nil {
					return err
				}
			}
			_, err = io.Copy(to, content)
			return err
		})
	})
}

// restoreFolder fills a hidden folder beside path, and then swaps the two.
func restoreFolder(path string, before func() error, feed func(PartWriter) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), "."+filepath.Base(path)+"-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	next, old := filepath.Join(scratch, "next"), filepath.Join(scratch, "old")
	if err := os.Mkdir(next, 0o777); err != nil {
		return err
	}
	err = feed(func(name string, content io.Reader) error {
		return sink.WriteFile(filepath.Join(next, name), nil, func(file *sink.File) error {
			_, err := io.Copy(file, content)
			return err
		})
	})
	if err == nil {
		err = checkReplaceable(path)
	}
	if err == nil && before != nil {
		err = before()
	}
	if err != nil {
		return err
	}
	if err := disk.Rename(path, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := disk.Rename(next, path); err != nil {
		_ = os.Rename(old, path) // there may have been none
		return err
	}
	return nil
}

// checkReplaceable refuses a geodatabase that is open, or that holds anything which is no part of it.
func checkReplaceable(path string) error {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if source.Extension(entry.Name()) == ".lock" {
			return fmt.Errorf("%s is open in another program; close it there, or delete its .lock files if they were left behind", path)
		} else if !entry.Type().IsRegular() {
			return fmt.Errorf("%s holds %s, which is no part of a geodatabase; move it out", path, entry.Name())
		}
	}
	return err
}
