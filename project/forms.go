package project

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/source"
)

// Portolan, and many people, write roads.parquet beside roads.shp. The two are forms of one
// file, and an add never makes both assets.

// copyingTime is how much later than its conversion a copy or a checkout may date a source.
const copyingTime = time.Minute

// otherForm returns the asset that by its name is an untracked file's conversion, or its source.
func (d *draft) otherForm(file string) string {
	if _, tracked := d.view.Assets[d.keyOf(file)]; tracked {
		return ""
	}
	if isParquet(file) {
		if d.sourceOf == nil {
			d.sourceOf = map[string]string{}
			for key, asset := range d.view.Assets {
				if asset.Format != "" && !isParquet(key) {
					d.sourceOf[conversionOf(key)] = max(key, d.sourceOf[conversionOf(key)])
				}
			}
		}
		return d.sourceOf[file]
	}
	if _, tracked := d.view.Assets[conversionOf(file)]; tracked && mayHaveRows(d.path(file)) {
		return conversionOf(file)
	}
	return ""
}

// rivalry says why a file that has an [draft.otherForm] is not added, and how it can be.
func (d *draft) rivalry(file string) string {
	return fmt.Sprintf("is named like another form of %s, whose rows the collection has; to use it instead, run 'firn rm --keep %s' first, or rename it if it holds other rows",
		d.otherForm(file), path.Join(d.id, d.otherForm(file)))
}

// leaveOutSources takes from the draft each new file that comes with its conversion.
func (d *draft) leaveOutSources(ctx context.Context) error {
	conversions := map[string]collection.File{}
	for _, file := range d.publication.Files {
		if isParquet(file.Key) {
			conversions[file.Key] = file
		}
	}
	for _, file := range slices.Clone(d.publication.Files) {
		converted, paired := conversions[conversionOf(file.Key)]
		if _, tracked := d.view.Assets[file.Key]; !paired || tracked || isParquet(file.Key) || d.twinOf(file.Key) != "" || !mayHaveRows(file.Path) {
			continue
		}
		doubt, err := doubtConversion(ctx, file, converted)
		if err != nil {
			return err
		}
		if doubt != "" {
			return fmt.Errorf("%s is named like a conversion of %s, but %s; add the one that you want by name, or rename one if they hold different rows",
				path.Join(d.id, converted.Key), file.Key, doubt)
		}
		d.publication.Files = slices.DeleteFunc(d.publication.Files, func(f collection.File) bool { return f.Key == file.Key })
		d.sources = append(d.sources, file.Key)
		d.notice("%s is left out, because its conversion %s holds its rows; name it alone to use it instead", path.Join(d.id, file.Key), converted.Key)
	}
	return nil
}

// doubtConversion gives a reason to think that a Parquet file does not hold a source's rows, if there is one.
func doubtConversion(ctx context.Context, original, converted collection.File) (string, error) {
	var rows [2]int64
	for i, file := range []collection.File{original, converted} {
		var err error
		if rows[i], err = source.Count(ctx, file.Path, source.Options{Layer: file.Layer, CRS: file.CRS}); err != nil {
			return "", err
		}
	}
	switch {
	case rows[0] != rows[1]:
		return fmt.Sprintf("their numbers of rows differ (%d and %d)", rows[1], rows[0]), nil
	case lastSaved(original.Path).Sub(lastSaved(converted.Path)) > copyingTime:
		return "that was saved after it", nil
	}
	return "", nil
}

func lastSaved(file string) (last time.Time) {
	for _, part := range withSidecars(file) {
		if info, err := os.Stat(part); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}
