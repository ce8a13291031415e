package disk

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func newStream(t *testing.T) (*Stream, string) {
	path := filepath.Join(t.TempDir(), "file")
	s, err := CreateStream(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Abort)
	return s, path
}

// Memory that starts off a block makes a disk refuse direct writes, as some file systems always do.
func TestAStreamKeepsItsBytesWhetherOrNotTheDiskTakesThemDirectly(t *testing.T) {
	all := make([]byte, 2*bufferBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(all)
	for shift := range 2 {
		for _, size := range []int{0, 1, smallBytes + 1, bufferBytes, len(all)} {
			s, path := newStream(t)
			if shift > 0 {
				s.buffer = (*[bufferBytes]byte)(make([]byte, bufferBytes+1)[shift:])
				s.pending = s.buffer[:0]
				setDirect(s.file.temp, true)
			}
			var err error
			for part := range slices.Chunk(all[:size], 700_001) {
				_, failed := s.Write(part)
				err = errors.Join(err, failed)
			}
			err = errors.Join(err, s.Close())
			if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, all[:size]) {
				t.Errorf("%d bytes, shifted by %d, gave %d: %v", size, shift, len(got), err)
			}
		}
	}
}

func TestAStreamWithAFailedWriteLeavesNoFile(t *testing.T) {
	s, path := newStream(t)
	sound := s.file.temp
	s.file.temp, _ = os.Open(sound.Name()) // for reading only
	_ = sound.Close()
	_, failed := s.Write(make([]byte, 2*bufferBytes))
	if _, err := s.Write([]byte("more")); failed == nil || !errors.Is(err, failed) || !errors.Is(s.Close(), failed) {
		t.Errorf("the write gave %v, and the next %v", failed, err)
	}
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
