package project

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/source"
)

// Portolan writes roads.parquet beside roads.shp, and publishers offer roads.gpkg too. Files with
// rows whose names differ only in the extension are forms of one, and never both become assets.

// copyingTime is how much later than its conversion a copy or a checkout may date a source.
const copyingTime = time.Minute

// byFidelity orders the forms of a file, the one to prefer first.
func byFidelity(a, b string) int {
	return cmp.Or(format.Fidelity(b)-format.Fidelity(a), strings.Compare(a, b))
}

// trackedForm returns the asset with rows that is named like a file which is no asset itself.
func (d *draft) trackedForm(file string) string {
	if _, tracked := d.view.Assets[file]; tracked {
		return ""
	}
	if d.forms == nil {
		d.forms = map[string]string{}
		for key, asset := range d.view.Assets {
			if rival := d.forms[stem(key)]; (asset.Format != "" || isParquet(key)) && (rival == "" || byFidelity(key, rival) < 0) {
				d.forms[stem(key)] = key
			}
		}
	}
	return d.forms[stem(file)]
}

// otherForm returns the asset that an untracked working file is another form of. A file that was
// only given a new extension has none.
func (d *draft) otherForm(ctx context.Context, file string) string {
	form := d.trackedForm(file)
	if form == "" || !d.isNew(file) || !mayHaveRows(d.path(file)) {
		return ""
	}
	if d.isDeleted(ctx, form) {
		if now, err := contentOf(ctx, d.path(file), d.notes.Files[file].content); err == nil && now.Digest == d.view.Assets[form].Digest() {
			return ""
		}
	}
	return form
}

// isNew reports whether a working file stands for no asset.
func (d *draft) isNew(file string) bool {
	_, tracked := d.view.Assets[d.keyOf(file)]
	return !tracked
}

// rivalry says why a file that has a [draft.trackedForm] is not added, and how it can be.
func (d *draft) rivalry(file string) string {
	return fmt.Sprintf("is named like another form of %s, whose rows the collection has; to use it instead, run 'firn rm --keep %s' first, or rename it if it holds other rows",
		d.trackedForm(file), path.Join(d.id, d.trackedForm(file)))
}

// rivalForms groups the files with rows that are named alike, each group in order of [byFidelity].
func rivalForms(files []collection.File) (groups [][]collection.File) {
	byStem := map[string][]collection.File{}
	for _, file := range files {
		byStem[stem(file.Key)] = append(byStem[stem(file.Key)], file)
	}
	for _, name := range slices.Sorted(maps.Keys(byStem)) {
		group := byStem[name]
		if len(group) > 1 {
			group = slices.DeleteFunc(group, func(file collection.File) bool { return !mayHaveRows(file.Path) })
		}
		if len(group) > 1 {
			slices.SortFunc(group, func(a, b collection.File) int { return byFidelity(a.Key, b.Key) })
			groups = append(groups, group)
		}
	}
	return groups
}

// leaveOutSources takes from the draft each new file that comes with a better form.
func (d *draft) leaveOutSources(ctx context.Context) error {
	for _, group := range rivalForms(d.publication.Files) {
		converted := group[0]
		for _, file := range group[1:] {
			if !d.isNew(file.Key) || d.twinOf(file.Key) != "" {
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
			d.leaveOut(file.Key, converted.Key)
			d.notice("%s is left out, because its conversion %s holds its rows; name it alone to use it instead", path.Join(d.id, file.Key), converted.Key)
		}
	}
	d.publication.Files = slices.DeleteFunc(d.publication.Files, func(file collection.File) bool { return d.sources[file.Key] != "" })
	return nil
}

func (d *draft) leaveOut(file, conversion string) {
	if d.sources == nil {
		d.sources = map[string]string{}
	}
	d.sources[file] = conversion
}

// refuseForms is for a plan, whose files may be far away, so that it cannot choose among them.
func (d *draft) refuseForms(files []collection.File) error {
	for _, file := range files {
		if d.trackedForm(file.Key) != "" && mayHaveRows(file.Path) {
			return fmt.Errorf("%s %s", file.Key, d.rivalry(file.Key))
		}
	}
	for _, group := range rivalForms(files) {
		for _, file := range group[1:] {
			if _, tracked := d.view.Assets[file.Key]; !tracked && file.Key != group[0].Key {
				return fmt.Errorf("%s is named like a conversion of %s, so their rows would repeat; name only the one that you want, or rename one if they hold different rows",
					group[0].Key, file.Key)
			}
		}
	}
	return nil
}

// doubtConversion gives a reason to think that a conversion does not hold a source's rows, if there is one.
func doubtConversion(ctx context.Context, original, converted collection.File) (string, error) {
	var rows [2]int64
	for i, file := range []collection.File{original, converted} {
		var err error
		if rows[i], err = format.Count(ctx, file.Path, source.Options{Layer: file.Layer, CRS: file.CRS}); err != nil {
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
