package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/firn/firn/internal/fault"
)

// IO presents a store as iceberg-go's file system.
func IO(ctx context.Context, store Store) iceio.WriteFileIO { return storeIO{ctx, store} }

type storeIO struct {
	ctx   context.Context
	store Store
}

func (s storeIO) Open(name string) (iceio.File, error) { return s.store.Open(s.ctx, name) }
func (s storeIO) Remove(name string) error             { return s.store.Remove(s.ctx, name) }
func (s storeIO) WriteFile(name string, p []byte) error {
	return WriteFile(s.ctx, s.store, name, p)
}

func (s storeIO) Create(name string) (iceio.FileWriter, error) {
	w, err := s.store.Create(s.ctx, name)
	if err != nil {
		return nil, err
	}
	return fileWriter{w}, nil
}

type fileWriter struct{ Writer }

func (w fileWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.Writer, r) }

// ioStore is the other direction: the file system of a catalog that the caller built.
type ioStore struct{ fsys iceio.IO }

func (s ioStore) Open(_ context.Context, location string) (File, error) {
	return s.fsys.Open(location)
}

func (s ioStore) Create(_ context.Context, location string) (Writer, error) {
	writable, ok := s.fsys.(iceio.WriteFileIO)
	if !ok {
		return nil, fmt.Errorf("cannot write %s: the catalog's file system is read-only", location)
	}
	if err := fault.At("create", location); err != nil {
		return nil, err
	}
	w, err := writable.Create(location)
	if err != nil {
		return nil, err
	}
	return &ioWriter{FileWriter: w, remove: func() { _ = s.fsys.Remove(location) }}, nil
}

func (s ioStore) Remove(_ context.Context, location string) error {
	if err := s.fsys.Remove(location); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s ioStore) Walk(_ context.Context, folder string, visit func(Object) error) error {
	listable, ok := s.fsys.(iceio.ListableIO)
	if !ok {
		return errors.ErrUnsupported
	}
	return listable.WalkDir(folder, func(location string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(Object{Location: location, Size: info.Size(), Modified: info.ModTime()})
	})
}

type ioWriter struct {
	iceio.FileWriter
	remove func()
	closed bool
}

func (w *ioWriter) Close() error {
	w.closed = true
	return w.FileWriter.Close()
}

func (w *ioWriter) Abort() {
	if !w.closed {
		_ = w.Close()
		w.remove()
	}
}

// NewMemoryStore returns an empty store that keeps its files in memory.
func NewMemoryStore() Store { return ioStore{iceio.NewMemFS()} }
