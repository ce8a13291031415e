package history

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/rows/delta"
)

// Origin says how a file related to the table when it was last added or restored. Without it, an add could only go by the file's
// column names, which may since have passed to other columns.
type Origin struct {
	// Names holds the file's name for each field. A column that an add left out has a negative id. It is empty if the names are unknown.
	Names FieldNames `json:"names,omitempty"`
	// Fills lists the [delta.Fill.Sequence] of each fill whose values a restore wrote into the file.
	Fills string `json:"fills,omitempty"`
	// Guessed means that the file may have been replaced since, by another person's copy with other names.
	Guessed bool `json:"guessed,omitempty"`
}

// Lacks returns the fills whose values the file does not have. In the other columns, an empty cell may be the user's edit.
func (o Origin) Lacks(fills []delta.Fill) (lacked []delta.Fill) {
	has := strings.Fields(o.Fills)
	for _, fill := range fills {
		if !slices.Contains(has, strconv.FormatInt(fill.Sequence, 10)) {
			lacked = append(lacked, fill)
		}
	}
	return lacked
}

// FieldNames maps field ids to names. It is held as JSON text, so that it is comparable and never changes.
type FieldNames string

// NamesOf encodes a map of names.
func NamesOf(names map[int]string) FieldNames {
	if len(names) == 0 {
		return ""
	}
	return FieldNames(JSONText(names))
}

// Map returns the names, in a map that the caller may change.
func (n FieldNames) Map() map[int]string {
	names := map[int]string{}
	_ = json.Unmarshal([]byte(n), &names) // it is empty, or NamesOf encoded it
	return names
}

// MarshalJSON writes the names as an object.
func (n FieldNames) MarshalJSON() ([]byte, error) { return json.Marshal(n.Map()) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (n *FieldNames) UnmarshalJSON(data []byte) error {
	var names map[int]string
	err := json.Unmarshal(data, &names)
	*n = NamesOf(names)
	return err
}

// AddedOrigin describes the file that an asset was added from.
func (v *View) AddedOrigin(key string) Origin {
	if v.Table == nil || v.FromPortolan {
		return Origin{}
	}
	return Origin{Names: v.Assets[key].Names}
}

// RestoredOrigin describes a file that is written from an asset's rows.
func (v *View) RestoredOrigin(key string, mark Mark) Origin {
	if v.Table == nil || v.FromPortolan {
		return Origin{}
	}
	names, fills := map[int]string{}, []string{}
	schematree.Of(v.narrowedTo(key, mark).Schema).Walk(func(f *schematree.Field) { names[f.ID] = f.Name })
	for _, fill := range v.Assets[key].Filled {
		fills = append(fills, strconv.FormatInt(fill.Sequence, 10))
	}
	slices.Sort(fills)
	return Origin{Names: NamesOf(names), Fills: strings.Join(slices.Compact(fills), " ")}
}

// HasFilledColumn reports whether a migration has filled nulls in a column that the asset was added with.
func (a Asset) HasFilledColumn() bool {
	return slices.ContainsFunc(a.Filled, func(fill delta.Fill) bool { return slices.Contains(a.Fields, fill.Field) })
}
