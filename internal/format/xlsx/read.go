// Package xlsx reads the sheets of an Excel workbook. Each becomes a temporary CSV file, so that
// titles, types and coordinates follow the same rules.
package xlsx

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zip"
	"github.com/xuri/excelize/v2"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/format/csv"
	"github.com/firn/firn/internal/format/source"
)

const (
	// maxHeldBytes limits what the library keeps in memory: the file, and all in it but sheets and their texts.
	maxHeldBytes = 256 << 20
	// maxSheetBytes limits the XML of the sheets and their texts.
	maxSheetBytes = 4 << 30
)

type workbook struct {
	*excelize.File
	sheetParts []*zip.File
}

func open(in *source.Input) (*workbook, error) {
	const compoundFile = "\xd0\xcf\x11\xe0"
	header, err := source.ReadHeader(in.Data, 22, "workbook", "PK", compoundFile)
	if err != nil {
		return nil, err
	} else if string(header[:4]) == compoundFile {
		return nil, errors.New("it has a password, or is in the format of Excel 97; save it as a plain .xlsx")
	}
	parts, err := zip.NewReader(in.Data, in.Data.Size())
	if err != nil {
		return nil, source.AsDamage(err)
	}
	w, held, streamed := &workbook{}, uint64(in.Data.Size()), uint64(0)
	for _, part := range parts.File {
		size := min(part.UncompressedSize64, maxSheetBytes+1)
		if name := strings.ToLower(part.Name); strings.HasPrefix(name, "xl/worksheets/sheet") || name == "xl/sharedstrings.xml" {
			w.sheetParts, streamed = append(w.sheetParts, part), streamed+size
		} else {
			held += size
		}
	}
	if held > maxHeldBytes || streamed > maxSheetBytes {
		return nil, fmt.Errorf("it is larger than %d MB, or its sheets expand to more than %d GB; save the sheet as CSV", maxHeldBytes>>20, maxSheetBytes>>30)
	}
	folder, err := in.TempFolder("xlsx")
	if err != nil {
		return nil, err
	}
	if w.File, err = excelize.OpenReader(io.NewSectionReader(in.Data, 0, in.Data.Size()), excelize.Options{TmpDir: folder}); err != nil {
		return nil, source.AsDamage(err)
	}
	in.Closers = append(in.Closers, w.File)
	return w, nil
}

// Sheets lists those that are visible and have a value.
func Sheets(_ context.Context, in *source.Input) ([]string, error) {
	w, err := open(in)
	if err != nil {
		return nil, err
	}
	return w.filledSheets(), nil
}

func (w *workbook) filledSheets() []string {
	return slices.DeleteFunc(w.GetSheetList(), func(name string) bool {
		rows, err := w.Rows(name)
		if visible, _ := w.GetSheetVisible(name); err != nil || !visible {
			return true
		}
		defer rows.Close()
		for rows.Next() {
			if cells, err := rows.Columns(excelize.Options{RawCellValue: true}); len(cells) > 0 || err != nil {
				return false
			}
		}
		return true
	})
}

// Open reads the sheet that the layer names, or else the only one.
func Open(ctx context.Context, in *source.Input) (*source.Source, error) {
	w, err := open(in)
	if err != nil {
		return nil, err
	}
	names := w.GetSheetList()
	if in.Layer == "" {
		names = w.filledSheets()
	}
	chosen, err := in.ChooseLayer(names)
	if err != nil {
		return nil, err
	}
	folder, err := in.TempFolder("xlsx")
	if err != nil {
		return nil, err
	}
	text := in.Inner(filepath.Join(folder, "sheet.csv"), "")
	text.Encoding = ""
	var checks errgroup.Group
	checks.Go(func() error { return w.checkXML(ctx) })
	err = w.writeCSV(ctx, names[chosen], text.Path)
	if err := cmp.Or(checks.Wait(), err); err != nil {
		return nil, source.AsDamage(err)
	}
	if text.Data, err = text.OpenPart(text.Path); err != nil {
		return nil, err
	}
	s, err := csv.Open(ctx, text)
	if errors.Is(err, source.ErrEmptyFile) {
		return nil, fmt.Errorf("the sheet %q is empty; choose another with --layer", names[chosen])
	}
	return s, err
}

// checkXML finds malformed sheets, which the library would read only as far as the fault.
func (w *workbook) checkXML(ctx context.Context) error {
	for _, part := range w.sheetParts {
		content, err := part.Open()
		if err != nil {
			return err
		}
		for tokens := xml.NewDecoder(content); err == nil; {
			_, err = tokens.Token()
			err = cmp.Or(err, ctx.Err())
		}
		if content.Close(); !errors.Is(err, io.EOF) {
			return fmt.Errorf("%s: %w", part.Name, err)
		}
	}
	return nil
}
