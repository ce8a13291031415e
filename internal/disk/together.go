package disk

import (
	"errors"
	"io/fs"
	"os"
	"slices"
)

// CloseTogether closes a file and those that are read with it, and deletes the obsolete ones. The
// main file is the first to go and the last to come, so a crash never leaves it beside a mix of old
// and new. After a failure the old files are put back.
func CloseTogether(main *File, others []*File, obsolete []string) error {
	if len(others)+len(obsolete) == 0 {
		return main.Close()
	}
	paths := []string{main.path}
	for _, file := range others {
		paths = append(paths, file.path)
	}
	var undo []func() error
	fail := func(err error) error {
		for _, step := range slices.Backward(undo) {
			if failed := step(); failed != nil && !errors.Is(failed, fs.ErrNotExist) {
				return errors.Join(err, failed)
			}
		}
		return err
	}
	var aside []string
	for _, path := range append(paths, obsolete...) {
		name := tempName(path)
		aside, undo = append(aside, name), append(undo, func() error { return os.Rename(name, path) })
		if err := Rename(path, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fail(err)
		}
	}
	for _, file := range append(slices.Clip(others), main) {
		undo = append(undo, func() error { return os.Remove(file.path) })
		if err := file.Close(); err != nil {
			return fail(err)
		}
	}
	for _, name := range aside {
		_ = os.Remove(name) // one that stays is known as a temporary file
	}
	return nil
}
