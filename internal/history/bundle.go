package history

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/firn/firn/internal/format"
)

// A multi-file dataset that Firn cannot write is stored as one tar file, called its bundle. The members are named like the
// files in a geodatabase's folder, or by their extensions alone for other formats.

// stored is the checksum of the asset's copy.
func (a Asset) stored() Checksum { return *cmp.Or(a.Bundle, &a.Checksum) }

// WriteBundle writes the bundle of the local dataset at path. The same files always give the same bytes.
func WriteBundle(ctx context.Context, to io.Writer, path string) (Checksum, error) {
	files, nameOf := format.Parts(path), filepath.Base
	if !format.IsFolder(path) {
		files, nameOf = append(files, path), filepath.Ext
	}
	hash, size := sha256.New(), new(byteCount)
	bundle := tar.NewWriter(io.MultiWriter(to, hash, size))
	for _, file := range files {
		info, err := os.Stat(file)
		if err == nil {
			err = bundle.WriteHeader(&tar.Header{Name: nameOf(file), Size: info.Size(), Mode: 0o644})
		}
		if err == nil {
			_, err = CopyFile(ctx, bundle, OpenLocal, file)
		}
		if err != nil {
			return Checksum{}, err
		}
	}
	err := bundle.Close()
	return Checksum{SHA256: hex.EncodeToString(hash.Sum(nil)), Size: int64(*size)}, err
}

type byteCount int64

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

// Unbundle passes each file in an asset's bundle to write. The files can be trusted only if it returns nil.
func (v *View) Unbundle(ctx context.Context, key string, write func(name string, content io.Reader) error) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(v.CopyAsset(ctx, w, key)) }()
	for bundle := tar.NewReader(r); ; {
		member, err := bundle.Next()
		switch {
		case errors.Is(err, io.EOF):
			_, err = io.Copy(io.Discard, r) // the checksum is compared at the very end
			return err
		case err != nil:
			return err
		case !filepath.IsLocal(member.Name) || filepath.Base(member.Name) != member.Name:
			return fmt.Errorf("the stored copy of %s is damaged: it has a file named %q", key, member.Name)
		}
		if err := write(member.Name, bundle); err != nil {
			return err
		}
	}
}
