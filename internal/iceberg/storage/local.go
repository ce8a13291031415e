package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/firn/firn/internal/disk"
)

// LocalPath returns the path that a location names on this machine, if it names one.
func LocalPath(location string) (string, bool) {
	path, ok := strings.CutPrefix(location, "file://")
	if !ok {
		path, ok = strings.CutPrefix(location, "file:")
	}
	if !ok && strings.Contains(location, "://") {
		return "", false
	}
	if drive := strings.TrimPrefix(path, "/"); filepath.VolumeName(drive) != "" {
		path = drive
	}
	return filepath.Clean(filepath.FromSlash(path)), true
}

// LocalLocation returns the location of an absolute path.
func LocalLocation(path string) string { return "file://" + filepath.ToSlash(path) }

// LocalStore is the store of this machine's disks.
type LocalStore struct{}

func (LocalStore) path(location string) (string, error) {
	path, ok := LocalPath(location)
	if !ok {
		return "", fmt.Errorf("%s is not a local file, but its table is local", location)
	}
	return path, nil
}

// Open implements [Store].
func (s LocalStore) Open(_ context.Context, location string) (File, error) {
	path, err := s.path(location)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// Create implements [Store].
func (s LocalStore) Create(_ context.Context, location string) (Writer, error) {
	path, err := s.path(location)
	if err != nil {
		return nil, err
	}
	return disk.CreateStream(path)
}

// Remove implements [Store].
func (s LocalStore) Remove(_ context.Context, location string) error {
	path, err := s.path(location)
	if err != nil {
		return err
	}
	return disk.Remove(path)
}

// Walk implements [Store].
func (s LocalStore) Walk(ctx context.Context, folder string, visit func(Object) error) error {
	root, err := s.path(folder)
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && entry.Type().IsRegular() {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) { // removed by another process since the listing
			return nil
		}
		if err != nil || info == nil {
			return errors.Join(err, ctx.Err())
		}
		return visit(Object{Location: Join(folder, name), Size: info.Size(), Modified: info.ModTime()})
	})
}
