package publish

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format/source"
)

// A remote publishes no field ids, so its columns are matched with this project's by their present and former names.

// renaming holds one side's former names of columns, as they were in a shared version and as they are now.
type renaming struct {
	before, now map[string][]string
	// had reports whether the shared version had a column.
	had func(name string) bool
}

// origin returns the name that a column had in the shared version. For a new column, that is its present name.
func (r renaming) origin(name string) string {
	was, formers := name, r.now[name]
	if r.had(name) && slices.Equal(formers, r.before[name]) {
		return name
	}
	for i, former := range formers {
		// The names before the one that it had then are those that it had given up by then.
		older := slices.DeleteFunc(slices.Clone(r.before[former]), func(old string) bool { return old == name })
		if r.had(former) && (was == name || slices.Equal(formers[:i], older)) {
			was = former
		}
	}
	return was
}

// formerNamesAt returns the remote's former names as of a version. A push by Portolan, or after another engine's write, lists none.
func (a *download) formerNamesAt(number string) map[string][]string {
	names := map[string][]string{}
	for _, entry := range a.there.Log.Versions[:a.there.Log.Find(number)+1] {
		maps.Copy(names, entry.FormerNames)
	}
	return names
}

func hasColumn(view *collection.View, name string) bool {
	if view.Schema == nil {
		return false
	}
	_, has := view.Schema.FindFieldByName(name)
	return has
}

// columnChanges returns a publication with the key and the column names that the remote has set since the last shared version.
// For each renamed column that this project has dropped, dropped maps the new name to the old.
func (a *download) columnChanges() (p collection.Publication, dropped map[string]string) {
	base, view, theirs := a.base(), a.View, a.there.Log.Last()
	if a.merge != nil {
		base, view, p.MergedRemote = a.merge.shared[0].entry, a.merge.shared[0].view, theirs.Time()
	}
	if _, isIceberg := a.Tree.Backend.(*collection.Iceberg); isIceberg && theirs.Key != nil && !slices.Equal(theirs.Key, base.Key) {
		p.Key, p.NoKey = theirs.Key, len(theirs.Key) == 0
	}
	p.FormerNames = theirs.FormerNames // later pushes must list them, for the projects that have not pulled yet
	if base.Number == "" || a.View.Table == nil {
		return p, nil
	}
	here := map[string]string{} // this project's name for each column, by the name that the remote may know
	ours := renaming{view.FormerNames, a.View.FormerNames, func(name string) bool { return hasColumn(view, name) }}
	for _, field := range a.View.Schema.Fields() {
		if was := ours.origin(field.Name); was != field.Name || here[was] == "" {
			here[was] = field.Name
		}
	}
	for _, field := range a.View.Schema.Fields() { // it may have been renamed before a merge that has not been pushed
		for _, former := range a.View.FormerNames[field.Name] {
			if !ours.had(former) {
				here[former] = cmp.Or(here[former], field.Name)
			}
		}
	}
	remote := renaming{a.formerNamesAt(base.Number), theirs.FormerNames, func(name string) bool { return ours.had(name) || here[name] != "" }}
	p.Renames, dropped = map[string]string{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(theirs.FormerNames)) {
		switch was := remote.origin(name); {
		case was == name || hasColumn(a.View, name): // checkColumnNames has stopped any merge in which that is another column
		case here[was] != "":
			p.Renames[here[was]] = name
		default:
			dropped[name] = was
		}
	}
	return p, dropped
}

// checkColumnNames stops a merge in which one name stands for different columns on the two sides, since their values would mix.
// That holds for the whole table, so keeping one side's file would not help.
func (a *download) checkColumnNames(ctx context.Context) error {
	var columns []struct{ Name string }
	if err := a.public.Get("table:columns", &columns); err != nil {
		return err
	}
	for _, s := range a.merge.shared {
		if err := a.openShared(ctx, s); err != nil {
			return err
		}
		had := func(name string) bool { return hasColumn(s.view, name) }
		ours, before := renaming{s.view.FormerNames, a.View.FormerNames, had}, a.formerNamesAt(s.entry.Number)
		for _, column := range columns {
			name, theirs := column.Name, column.Name
			for _, entry := range a.there.Log.Versions[s.at+1:] { // the last may be from a project that has not recorded the rename
				if entry.FormerNames[name] != nil {
					theirs = renaming{before, entry.FormerNames, had}.origin(name)
				}
			}
			for _, field := range a.View.Schema.Fields() {
				takesIt := field.Name == name || had(name) && !hasColumn(a.View, name) && slices.Contains(a.View.FormerNames[field.Name], name)
				if was := ours.origin(field.Name); takesIt && was != theirs {
					return a.cannotMerge(renamedApart(name, was, theirs))
				}
			}
		}
	}
	return nil
}

// renamedApart says which side gave a name to another column, given the earlier names of the two columns.
func renamedApart(name, ours, theirs string) string {
	if theirs != name {
		return fmt.Sprintf("the remote renamed column %s to %s, and that name means another column here. "+
			"If yours is a new column, rename it with 'firn add --rename-hint', and pull again", theirs, name)
	}
	return fmt.Sprintf("this project renamed column %s to %s, and that name means another column on the remote. "+
		"If theirs is a new column, rename yours with 'firn add --rename-hint', and pull again", ours, name)
}

// csvDialects returns the dialects that a CSV asset has had here since the two sides parted. They say how its cells were
// read as values, which the remote's Parquet does not, and which a dialect forgets once the column is text.
func (a *download) csvDialects(ctx context.Context, key string) (dialects []*source.Dialect, err error) {
	if a.View.Assets[key].Format != "CSV" {
		return nil, nil
	}
	oldest := a.merge.shared[len(a.merge.shared)-1].version.SnapshotID
	id, mayBeRenamed := a.View.Assets[key].ID, false
	for _, v := range a.View.Ancestors() {
		if (v.SnapshotID == oldest || mayBeRenamed || slices.Contains(v.Changes, key)) && a.View.Table.Metadata().SnapshotByID(v.SnapshotID) != nil {
			view, err := a.Tree.Backend.Open(ctx, a.ID, fmt.Sprint(v.SnapshotID))
			if err != nil {
				return nil, err
			}
			for name, asset := range view.Assets {
				if asset.ID == id {
					key, dialects = name, append(dialects, asset.Dialect)
				}
			}
			mayBeRenamed = slices.Contains(v.Changes, key)
		}
		if v.SnapshotID == oldest {
			break
		}
	}
	return dialects, nil
}
