package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/history"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// A naming is one way to read a file's names for the members of a struct. Two namings differ only if a name has passed from one
// field to another.
type naming struct {
	// columns holds the member that each of the file's names means, if there is one.
	columns map[string]*column
	// unexplained counts the file's names that the naming lacks, and missing its names that the file lacks.
	unexplained, missing int
	// clash is a name of the file that is left without a place, because its member is there under another name.
	clash string
}

func (n naming) isExact() bool { return n.unexplained+n.missing == 0 }

func (n naming) beats(other naming) bool {
	return n.unexplained <= other.unexplained && n.missing <= other.missing && n.unexplained+n.missing < other.unexplained+other.missing
}

// A header is a file's names for the members of a struct.
type header struct {
	*evolution
	in    *Input
	into  *column
	names []string
	// byName is what [evolution.namesakes] found.
	byName map[string]*column
}

// chooseNaming decides whether a file's names for the members of a struct are those of its origin, or the table's present and
// former ones. It fails if the header does not tell. Moved reports that the origin overrules the table's names.
func (e *evolution) chooseNaming(in *Input, into *column, fields []arrow.Field) (columns map[string]*column, moved bool, err error) {
	h := header{evolution: e, in: in, into: into, byName: e.namesakes(into, fields)}
	for _, field := range fields {
		h.names = append(h.names, field.Name)
	}
	table := h.byTable()
	if e.copied || in.Converted || in.made != nil { // Firn wrote these with the table's names
		return table.columns, false, nil
	}
	if err := h.checkGuess(table); err != nil {
		return nil, false, err
	}
	best, known := table, in.Origin.Names
	if known == "" && !e.pulled { // a refresh or a replacement is likely to be like the file before it
		known = in.earlier.Names
	}
	isSure := table.missing == 0 && !slices.ContainsFunc(h.names, func(name string) bool { return h.byName[name] == nil && h.counts(name) })
	if names := known.Map(); len(names) > 0 && h.wasRenamed(names) {
		switch origin := h.byFields(h.withHints(names)); {
		case origin.isExact() && table.isExact() && in.Replaces != "" && !e.fetched: // its origin is only a guess
			if what := h.disagreement(origin, table); what != "" {
				return nil, false, fmt.Errorf("%s. Make sure that it uses the collection's present names, "+
					"restore the file that it replaces with 'firn restore %s --force --asset %s', and add it again", what, e.collection, in.Replaces)
			}
			isSure = true
		case origin.isExact():
			best, isSure = origin, true
		case origin.missing == 0 && h.disagreement(origin, table) != "" && h.mayHaveGainedSwapped(names):
			err = h.doubt(origin, table)
		case origin.clash != "" && table.clash == "" && table.unexplained < origin.unexplained, table.beats(origin):
		case origin.beats(table):
			best = origin
		default:
			err = h.doubt(origin, table)
		}
	}
	if moved = !maps.Equal(best.columns, table.columns); moved && best.clash != "" {
		err = fmt.Errorf("its column %s is not the collection's column of that name, which it has under another. "+
			"Remove or rename the column, or set your edits aside and restore the file", into.MemberPath(best.clash))
	}
	if err == nil && !isSure && len(e.record.FormerNames) > 0 {
		err = h.checkEarlierSchemas(best)
	}
	return best.columns, moved, cmp.Or(err, h.checkSuccessors(best, known.Map()))
}

// checkSuccessors fails if the file has a column that has been dropped, and a migration has given its name to another.
func (h header) checkSuccessors(chosen naming, origin map[int]string) error {
	if h.forced {
		return nil
	}
	had := h.columnsOf(origin)
	for _, id := range slices.Sorted(maps.Keys(origin)) {
		if h.columnOf(id) != nil || id < 0 && !h.isGone(origin[id]) { // a downgrade brings back a column that was left out
			continue
		}
		isShort := func(name string) bool {
			return source.ShortNameID(name, origin[id]) == id && !h.wasDropped(h.into, name)
		}
		c := chosen.columns[origin[id]]
		if slices.ContainsFunc(h.names, isShort) {
			c = h.into.Named(origin[id], nil)
		} else if id > 0 && h.compared { // the base has the column too, so a merge takes only the cells that were edited
			continue
		}
		if c != nil && !had[c] && !h.mayChange(c) && h.holds(id) {
			return fmt.Errorf("its column %s has been dropped, and the collection's %s is another one. Set your edits aside and run 'firn restore %s --force --asset %s', "+
				"or pass --force if the file's values are meant for the new column", h.into.MemberPath(origin[id]), c.Path(), h.collection, cmp.Or(h.in.Replaces, h.in.Key))
		}
	}
	return nil
}

// isGone reports whether the table has lost a column of some name.
func (h header) isGone(name string) bool {
	return h.wasDropped(h.into, name) || slices.ContainsFunc(h.schemas, func(schema *iceberg.Schema) bool {
		was, had := schema.FindFieldByName(h.into.MemberPath(name))
		return had && h.columnOf(was.ID) == nil
	})
}

// checkGuess fails if a file whose origin is in doubt may be read in two ways, as after a swap of names.
func (h header) checkGuess(table naming) error {
	if !h.in.Origin.Guessed || !table.isExact() {
		return nil
	}
	for _, known := range []history.FieldNames{h.in.Origin.Names, h.in.earlier.Names} {
		if other := h.byFields(h.withHints(known.Map())); known != "" && other.isExact() {
			if err := h.doubt(other, table); err != nil {
				return err
			}
		}
	}
	return nil
}

// wasRenamed reports whether any field has had another name. After a rollback, only the origin's names show that.
func (h header) wasRenamed(origin map[int]string) bool {
	names := slices.Collect(maps.Values(origin))
	for id, name := range origin {
		if c := h.columnOf(id); c != nil && c.Name != name && (!strings.EqualFold(c.Name, name) || slices.Contains(names, c.Name)) {
			return true
		}
	}
	return len(h.record.FormerNames) > 0
}

// withHints changes an origin's names to those that the user's rename hints give, where the file has them.
func (h header) withHints(names map[int]string) map[int]string {
	for _, c := range h.hinted {
		if c.Parent == h.into && slices.Contains(h.names, c.Name) {
			maps.DeleteFunc(names, func(id int, name string) bool { return h.columnOf(id) == latest(c) || name == c.Name && h.holds(id) })
			names[c.ID] = c.Name
		}
	}
	return names
}

// checkEarlierSchemas fails if the header is exactly that of an earlier schema, and meant something else there. Former names
// alone cannot show that, because they do not say which were in use together.
func (h header) checkEarlierSchemas(chosen naming) error {
	for _, schema := range h.schemas {
		was := schematree.Of(schema, h.record.Hidden()...)
		if h.into != h.root {
			was = was.ByID(h.into.ID)
		}
		if was == nil {
			continue
		}
		names := map[int]string{}
		for _, f := range was.Members {
			// A name that the record does not know is another branch's.
			if c := h.columnOf(f.ID); c == nil || c.Name == f.Name || h.isKnownAs(c, f.Name) {
				names[f.ID] = f.Name
			}
		}
		if earlier := h.byFields(names); earlier.isExact() {
			if err := h.doubt(earlier, chosen); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayHaveGainedSwapped reports whether the header has a new name that has passed from a column which the origin lacks to one
// which it has. The user may have added that column before the two swapped names.
func (h header) mayHaveGainedSwapped(origin map[int]string) bool {
	had := h.columnsOf(origin)
	return slices.ContainsFunc(h.names, func(name string) bool {
		isNew := !slices.Contains(slices.Collect(maps.Values(origin)), name)
		return isNew && h.byName[name] != nil && had[h.byName[name]] && slices.ContainsFunc(h.schemas, func(schema *iceberg.Schema) bool {
			was, _ := schema.FindFieldByName(h.into.MemberPath(name))
			c := h.columnOf(was.ID)
			return c != nil && !had[c]
		})
	})
}

// doubt fails if two namings disagree about a column.
func (h header) doubt(a, b naming) error {
	what := h.disagreement(a, b)
	if what == "" {
		return nil
	}
	if h.pulled { // the file is the remote's, so only the table can change
		return fmt.Errorf("%s. Give the newer of the two columns another name with 'firn add --rename-hint', and pull again", what)
	}
	var present []string
	for _, c := range h.into.Members {
		present = append(present, c.Path())
	}
	if h.byTable().isExact() {
		return fmt.Errorf("%s. Copy it elsewhere, run 'firn restore %s --force --asset %s', and make your edits again in the restored file", what, h.collection, h.in.Key)
	}
	return fmt.Errorf("%s. Give the file exactly the collection's columns (%s), or set your edits aside and restore it with 'firn restore --force'", what, strings.Join(present, ", "))
}

// disagreement describes the first column that two namings place differently, if there is one.
func (h header) disagreement(a, b naming) string {
	describe := func(c *column) string {
		if c == nil {
			return "one that the collection does not have"
		}
		return "the collection's " + c.Path()
	}
	for _, name := range h.names {
		if a.columns[name] != b.columns[name] {
			return fmt.Sprintf("its column %s could be %s or %s, because columns have been renamed", h.into.MemberPath(name), describe(a.columns[name]), describe(b.columns[name]))
		}
	}
	return ""
}

// byTable reads the header by the members' present names, and else by their former ones.
func (h header) byTable() naming {
	n := h.complete(naming{columns: maps.Clone(h.byName)})
	for _, name := range h.names {
		if n.columns[name] == nil && !h.wasDropped(h.into, name) && h.counts(name) {
			n.unexplained++
		}
	}
	placed := n.placed()
	for _, c := range h.into.Members {
		if !placed[c] && h.counts(c.Name) {
			n.missing++
		}
	}
	return n
}

// byFields reads the header by the names that fields had at one time.
func (h header) byFields(names map[int]string) naming {
	n, left := naming{columns: map[string]*column{}}, slices.Clone(h.names)
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(names)), func(id int) bool { return !h.holds(id) })
	// A restore keeps the file's letter case and its name for the geometry, and shortens a Shapefile's names.
	for _, matches := range []func(id int, name string) bool{
		func(id int, name string) bool { return name == names[id] },
		func(id int, name string) bool {
			return strings.EqualFold(name, names[id]) || id > 0 && source.ShortNameID(name, names[id]) == id || h.isPrimary(h.columnOf(id), name)
		},
	} {
		ids = slices.DeleteFunc(ids, func(id int) bool {
			at := slices.IndexFunc(left, func(name string) bool { return matches(id, name) })
			if at >= 0 {
				if c := h.columnOf(id); c != nil {
					n.columns[left[at]] = c
				}
				left = slices.Delete(left, at, at+1)
			}
			return at >= 0
		})
	}
	n.unexplained = len(slices.DeleteFunc(left, func(name string) bool { return !h.counts(name) }))
	n.missing = len(slices.DeleteFunc(ids, func(id int) bool { return !h.counts(names[id]) }))
	return h.complete(n)
}

// complete gives the names that are left to the members that are left, as [evolution.alias] would.
func (h header) complete(n naming) naming {
	placed := n.placed()
	for _, name := range h.names {
		if c := h.byName[name]; c != nil && n.columns[name] == nil && !placed[c] {
			n.columns[name], placed[c] = c, true
		}
	}
	for _, name := range h.names {
		if n.columns[name] != nil || h.wasDropped(h.into, name) {
			continue
		}
		c := h.into.Member(func(c *column) bool { return !placed[c] && h.isKnownAs(c, name) })
		if c == nil {
			c = h.into.Member(func(c *column) bool { return !placed[c] && (strings.EqualFold(c.Name, name) || h.isPrimary(c, name)) })
		}
		if c != nil {
			n.columns[name], placed[c] = c, true
		} else if h.into.Member(func(c *column) bool { return c.Name == name || h.isKnownAs(c, name) }) != nil {
			n.clash = name
		}
	}
	return n
}

func (n naming) placed() map[*column]bool {
	placed := map[*column]bool{}
	for _, c := range n.columns {
		placed[c] = true
	}
	return placed
}

// counts reports whether a name says anything about the naming. A file's numbering does not, since the table may not store it.
func (h header) counts(name string) bool { return h.into != h.root || name != h.in.Source.Numbering }

func (h header) isPrimary(c *column, name string) bool {
	return c != nil && c == h.primary && h.in.Source.Geo != nil && h.in.Source.Geo.Primary == name
}

// holds reports whether a field is, or was, a member of the struct.
func (h header) holds(id int) bool {
	if c := h.columnOf(id); c != nil {
		return c.Parent == h.into
	}
	for _, schema := range h.schemas {
		if _, had := schema.FindFieldByID(id); had {
			return schematree.Of(schema).ByID(id).Parent.ID == h.into.ID
		}
	}
	return h.into == h.root
}

// columnsOf returns the set of columns that an origin's fields have become.
func (e *evolution) columnsOf(origin map[int]string) map[*column]bool {
	had := map[*column]bool{}
	for id := range origin {
		had[e.columnOf(id)] = true
	}
	return had
}

// columnOf returns the column that a field has become, or nil if it is gone.
func (e *evolution) columnOf(id int) *column {
	for range len(e.record.Converted) + 1 {
		if c := e.byID[id]; c != nil && id != 0 {
			return latest(c)
		}
		id = e.record.Converted[id]
	}
	return nil
}
