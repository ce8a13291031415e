package shapefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zip"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format/source"
)

// maxZippedBytes limits what one part may inflate to. A Shapefile's offsets reach no further.
const maxZippedBytes = 8 << 30

// zippedShapefiles opens an archive, and lists the .shp files in it.
func zippedShapefiles(in *source.Input) (*zip.Reader, []string, error) {
	if _, err := source.ReadHeader(in.Data, 22, "ZIP", "PK"); err != nil {
		return nil, nil, err
	}
	archive, err := zip.NewReader(in.Data, in.Data.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // names never become paths here
		return nil, nil, source.AsDamage(err)
	}
	var shapes []string
	for _, f := range archive.File {
		// macOS adds a "._" twin of each file.
		if source.Extension(f.Name) == ".shp" && !strings.HasPrefix(path.Base(f.Name), "._") {
			shapes = append(shapes, f.Name)
		}
	}
	return archive, shapes, nil
}

func ZipHasRows(in *source.Input) (bool, error) {
	_, shapes, err := zippedShapefiles(in)
	return len(shapes) > 0, err
}

func OpenZipped(ctx context.Context, in *source.Input) (*source.Source, error) {
	archive, shapes, err := zippedShapefiles(in)
	if err != nil {
		return nil, err
	}
	chosen, err := in.ChooseLayer(zipLayerNames(shapes))
	if err != nil {
		return nil, err
	}
	s, err := readShapefile(ctx, in, func(extension string) (*io.SectionReader, error) {
		for _, f := range archive.File {
			if strings.EqualFold(f.Name, stem(shapes[chosen])+extension) {
				return inflate(ctx, in, f)
			}
		}
		return nil, nil
	})
	if err != nil {
		return nil, err
	}
	if s.Dialect.Layer = stem(shapes[chosen]); slices.ContainsFunc(archive.File, func(f *zip.File) bool { return !isOwnPart(f.Name, s.Dialect.Layer) }) {
		s.Dialect = nil
	}
	return s, nil
}

// zipLayerNames leaves out folders, unless they are what tells the layers apart.
func zipLayerNames(shapes []string) []string {
	var short, long []string
	for _, name := range shapes {
		short, long = append(short, stem(path.Base(name))), append(long, stem(name))
	}
	if len(slices.Compact(slices.Sorted(slices.Values(short)))) < len(short) {
		return long
	}
	return short
}

// inflate copies a member to a temporary file, which lasts until the source is closed.
func inflate(ctx context.Context, in *source.Input, f *zip.File) (*io.SectionReader, error) {
	const encrypted = 1
	member, err := f.Open()
	if errors.Is(err, zip.ErrAlgorithm) || f.Flags&encrypted != 0 || f.UncompressedSize64 > maxZippedBytes {
		return nil, fmt.Errorf("%s is encrypted, over 8 GB or not compressed with Deflate; unzip it and add the .shp", f.Name)
	} else if err != nil {
		return nil, source.AsDamage(err)
	}
	defer member.Close()
	file, err := disk.NewScratch("unzip")
	if err != nil {
		return nil, err
	}
	in.Closers = append(in.Closers, file)
	for ctx.Err() == nil {
		if _, err := io.CopyN(file, member, source.BatchBytes); errors.Is(err, io.EOF) {
			return io.NewSectionReader(file, 0, int64(f.UncompressedSize64)), nil
		} else if err != nil {
			return nil, source.AsDamage(fmt.Errorf("%s: %w", f.Name, err))
		}
	}
	return nil, ctx.Err()
}
