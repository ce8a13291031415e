// Package archive lists and unpacks the files in a ZIP or gzip file.
package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zip"

	"github.com/firn/firn/internal/format/source"
)

// An archive may expand to maxRatio times its size, or to a fixed allowance if that is more. The allowance for gzip
// is lower, because its size is known only after unpacking it.
const (
	maxRatio  = 100
	zipFloor  = 8 << 30
	gzipFloor = 1 << 30
)

// Archive is an open ZIP or gzip file.
type Archive struct {
	Members []Member

	limit, unpacked int64
}

// Member is a file in an archive.
type Member struct {
	Name string // its path, with forward slashes

	size int64 // 0 if only unpacking tells
	open func() (io.ReadCloser, error)
}

// Open lists a gzip file, whose one member is named as it is without the .gz, or else a ZIP file.
func Open(in *source.Input) (*Archive, error) {
	if source.Extension(in.Path) != ".gz" {
		return openZip(in.Data)
	}
	if _, err := source.ReadHeader(in.Data, 18, "gzip", "\x1f\x8b"); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return gzip.NewReader(io.NewSectionReader(in.Data, 0, in.Data.Size())) }
	return &Archive{Members: []Member{{Name: source.Stem(filepath.Base(in.Path)), open: open}}, limit: max(gzipFloor, maxRatio*in.Data.Size())}, nil
}

func openZip(data *io.SectionReader) (*Archive, error) {
	if _, err := source.ReadHeader(data, 22, "ZIP", "PK"); err != nil {
		return nil, err
	}
	files, err := zip.NewReader(data, data.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // Unpack keeps them inside its folder
		return nil, source.AsDamage(err)
	}
	a := &Archive{limit: max(zipFloor, maxRatio*data.Size())}
	for _, f := range files.File {
		// Some Windows programs write backslashes, and macOS adds a hidden metadata file for each file.
		name := strings.ReplaceAll(f.Name, `\`, "/")
		if !strings.HasSuffix(name, "/") && !strings.HasPrefix(path.Base(name), ".") {
			a.Members = append(a.Members, Member{name, int64(min(f.UncompressedSize64, 1<<50)), func() (io.ReadCloser, error) { return openZipped(f) }})
		}
	}
	return a, nil
}

func openZipped(f *zip.File) (io.ReadCloser, error) {
	const encrypted = 1
	content, err := f.Open()
	if errors.Is(err, zip.ErrAlgorithm) || f.Flags&encrypted != 0 {
		return nil, &source.Refusal{Reason: "it is encrypted, or not compressed with Deflate; unpack it yourself, " + source.OrKeepAsBytes}
	}
	return content, err
}

// Unpack writes members into a folder, each under its own name without the folders above it. All
// calls on one archive share its limit.
func (a *Archive) Unpack(ctx context.Context, folder string, members []Member) error {
	declared := a.unpacked
	for _, m := range members {
		if declared += m.size; declared > a.limit {
			return a.tooLarge()
		}
	}
	for _, m := range members {
		if err := a.UnpackStart(ctx, folder, m, a.limit-a.unpacked+1); err != nil {
			return err
		} else if a.unpacked > a.limit {
			return a.tooLarge()
		}
	}
	return nil
}

func (a *Archive) tooLarge() error {
	return &source.Refusal{Reason: fmt.Sprintf("it expands to more than %s; unpack it yourself, %s", humanize.IBytes(uint64(a.limit)), source.OrKeepAsBytes)}
}

// UnpackStart is like [Archive.Unpack], but writes only the first bytes of one member.
func (a *Archive) UnpackStart(ctx context.Context, folder string, m Member, bytes int64) (err error) {
	content, err := m.open()
	if err != nil {
		return source.AsDamage(err)
	}
	defer content.Close()
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := root.OpenFile(path.Base(m.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return source.Damaged("it has two files named %s", m.Name)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for rest := io.LimitReader(content, bytes); ctx.Err() == nil; {
		n, err := io.CopyN(file, rest, source.BatchBytes)
		if a.unpacked += n; errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return source.AsDamage(err)
		}
	}
	return ctx.Err()
}
