package diff

import (
	"errors"
	"slices"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/rows/query"
)

// numberingOf names the column that numbers the rows, as a GeoPackage's fid does, if they are all
// from one file and the collection has no key.
func numberingOf(v *history.View) string {
	keys := v.RowAssets()
	if len(keys) != 1 || v.Table == nil || len(v.Schema.IdentifierFieldIDs) > 0 {
		return ""
	}
	name, _ := v.Schema.FindColumnName(v.Assets[keys[0]].Numbering)
	return name
}

// allowingForNumbering matches rows as an add does. It uses the file's numbering as a key, unless rows reappear under other
// numbers. In that case it matches them by their other columns.
func allowingForNumbering(v *history.View, opts Options, compare func(Options) (*Diff, error)) (*Diff, error) {
	numbering := numberingOf(v)
	if numbering == "" || len(opts.Key) > 0 || opts.NoKey || slices.Contains(opts.Ignore, numbering) {
		return compare(opts)
	}
	unnumbered, numbered := opts, opts
	unnumbered.ignoresNumbering, numbered.Key = numbering, []string{numbering}
	byContent, err := compare(unnumbered)
	if err != nil || len(byContent.Key) > 0 || byContent.Rows.Added == 0 || byContent.Rows.Removed == 0 {
		return byContent, err
	}
	byNumber, err := compare(numbered)
	switch {
	case errors.Is(err, query.ErrBadQuery): // the later side lacks the numbers, or repeats them
		return byContent, nil
	case err == nil && byNumber.Rows.Removed+byNumber.Rows.Changed > byContent.Rows.Removed:
		byNumber.Close()
		return byContent, nil
	}
	byContent.Close()
	return byNumber, err
}
