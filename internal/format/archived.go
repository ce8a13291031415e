package format

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/internal/format/archive"
	"github.com/firn/firn/internal/format/shapefile"
	"github.com/firn/firn/internal/format/source"
)

const (
	// maxArchivedDatasets limits the files of an archive that may have rows, since each is looked into.
	maxArchivedDatasets = 10_000
	// textProbeBytes is how much of a text file is unpacked to see whether it has rows.
	textProbeBytes = 4 << 20
)

// archived is a dataset in an archive: a file of a format with rows, and its parts.
type archived struct {
	archive *archive.Archive
	name    string // of its main file or its folder
	format  *fileFormat
	members []archive.Member // the main file is first
	path    string           // once it is unpacked
}

// listArchived finds the datasets by their names. Archives inside an archive are left closed.
func listArchived(in *source.Input) (found []*archived, err error) {
	a, err := archive.Open(in)
	if err != nil {
		return nil, err
	}
	byLowerName, folders := map[string]archive.Member{}, map[string]*archived{}
	for _, m := range a.Members {
		byLowerName[strings.ToLower(m.Name)] = m
	}
	for _, m := range a.Members {
		folder, f := path.Dir(m.Name), formatNamed(m.Name)
		if folder == "." && source.Extension(source.Stem(in.Path)) == geodatabaseExtension {
			folder = source.Stem(filepath.Base(in.Path)) // a.gdb.zip, with the files at its top
		}
		switch {
		case source.Extension(folder) == geodatabaseExtension:
			if folders[folder] == nil {
				folders[folder] = &archived{archive: a, name: folder, format: formatNamed(folder)}
				found = append(found, folders[folder])
			}
			folders[folder].members = append(folders[folder].members, m)
		case f != nil && !f.isArchive && !f.isFolder:
			d := &archived{archive: a, name: m.Name, format: f, members: []archive.Member{m}}
			for _, suffix := range partSuffixes[source.Extension(m.Name)] {
				if part, ok := byLowerName[strings.ToLower(source.Stem(m.Name))+suffix]; ok {
					d.members = append(d.members, part)
				}
			}
			found = append(found, d)
		}
	}
	if len(found) > maxArchivedDatasets {
		return nil, fmt.Errorf("it holds more than %d files of rows; unpack it yourself, %s", maxArchivedDatasets, source.OrKeepAsBytes)
	}
	return found, nil
}

// unpack puts the dataset in a temporary folder, which lasts until in is closed.
func (d *archived) unpack(ctx context.Context, in *source.Input) error {
	if d.path != "" {
		return nil
	}
	folder, err := in.TempFolder("unpack")
	if err != nil {
		return err
	}
	d.path = filepath.Join(folder, path.Base(d.name))
	if d.format.isFolder {
		folder = d.path
		if err := os.Mkdir(folder, 0o700); err != nil {
			return err
		}
	}
	return d.archive.Unpack(ctx, folder, d.members)
}

// hasRows looks into the dataset if its name does not tell. One that cannot be unpacked is a document.
func (d *archived) hasRows(ctx context.Context, in *source.Input) (bool, error) {
	if d.format.hasRows == nil {
		return true, nil
	}
	var err error
	probed := ""
	if d.format.layers != nil {
		err, probed = d.unpack(ctx, in), d.path
	} else {
		var scratch source.Input
		defer scratch.Close()
		if probed, err = scratch.TempFolder("unpack"); err == nil {
			err = d.archive.UnpackStart(ctx, probed, d.members[0], textProbeBytes)
			probed = filepath.Join(probed, path.Base(d.name))
		}
	}
	if _, refused := errors.AsType[*source.Refusal](err); refused && d.format.layers == nil {
		return false, nil
	} else if err != nil {
		return false, d.failed(err)
	}
	has, err := HasRows(probed)
	return has, d.failed(err)
}

// failed names the dataset in an error, in place of its temporary path.
func (d *archived) failed(err error) error {
	if own, ok := errors.AsType[*source.Error](err); ok {
		err = own.Err
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", d.name, err)
}

// archivedLayer is a layer of a dataset in an archive, or all of a dataset that has no layers.
type archivedLayer struct {
	*archived
	layer string
}

// names returns the ways to name the layer, from the shortest to one that no other layer has.
func (l archivedLayer) names() [3]string {
	if l.layer == "" {
		return [...]string{source.Stem(path.Base(l.name)), source.Stem(l.name), l.name}
	}
	return [...]string{l.layer, source.Stem(l.name) + "/" + l.layer, l.name + "/" + l.layer}
}

// archivedLayers lists the layers of an archive, each with the shortest name that is its own.
// Workbooks count only where nothing else has rows.
func archivedLayers(ctx context.Context, in *source.Input) (layers []archivedLayer, names []string, err error) {
	datasets, err := listArchived(in)
	if err != nil {
		return nil, nil, err
	}
	for _, workbooks := range []bool{false, true} {
		for _, d := range datasets {
			if d.format.isWorkbook != workbooks {
				continue
			}
			if layers, err = d.appendLayers(ctx, in, layers); err != nil {
				return nil, nil, err
			}
		}
		if len(layers) > 0 {
			break
		}
	}
	uses := map[string]int{}
	for _, l := range layers {
		spellings := l.names()
		for _, name := range slices.Compact(spellings[:]) {
			uses[strings.ToLower(name)]++
		}
	}
	for _, l := range layers {
		spellings := l.names()
		own := slices.IndexFunc(spellings[:], func(name string) bool { return uses[strings.ToLower(name)] == 1 })
		if own < 0 {
			own = len(spellings) - 1
		}
		names = append(names, spellings[own])
	}
	return layers, names, nil
}

func (d *archived) appendLayers(ctx context.Context, in *source.Input, layers []archivedLayer) ([]archivedLayer, error) {
	if d.format.layers == nil {
		if has, err := d.hasRows(ctx, in); err != nil || !has {
			return layers, err
		}
		return append(layers, archivedLayer{archived: d}), nil
	}
	if err := d.unpack(ctx, in); err != nil {
		return nil, d.failed(err)
	}
	names, err := Layers(ctx, d.path)
	for _, name := range names {
		layers = append(layers, archivedLayer{d, name})
	}
	return layers, d.failed(err)
}

func archiveLayers(ctx context.Context, in *source.Input) ([]string, error) {
	_, names, err := archivedLayers(ctx, in)
	return names, err
}

func archiveHasRows(in *source.Input) (bool, error) {
	datasets, err := listArchived(in)
	datasets = slices.DeleteFunc(datasets, func(d *archived) bool { return d.format.isWorkbook })
	if slices.ContainsFunc(datasets, func(d *archived) bool { return d.format.hasRows == nil }) {
		return true, nil
	}
	for _, d := range datasets {
		if has, err := d.hasRows(context.Background(), in); has || err != nil {
			return has, err
		}
	}
	return false, err
}

// chooseArchived also takes a name that the layer shares with others, or none, if that leaves one
// Shapefile. An archive may so gain a table or a second format, and its asset still finds its rows.
func chooseArchived(in *source.Input, layers []archivedLayer, names []string) (archivedLayer, error) {
	chosen, err := in.ChooseLayer(names)
	if err == nil {
		return layers[chosen], nil
	}
	layers = slices.DeleteFunc(layers, func(l archivedLayer) bool {
		spellings := l.names()
		return in.Layer != "" && !slices.ContainsFunc(spellings[:], func(name string) bool { return strings.EqualFold(name, in.Layer) })
	})
	if len(layers) > 1 {
		layers = slices.DeleteFunc(layers, func(l archivedLayer) bool { return source.Extension(l.name) != ".shp" })
	}
	if len(layers) != 1 {
		return archivedLayer{}, err
	}
	return layers[0], nil
}

func openArchive(ctx context.Context, in *source.Input) (*source.Source, error) {
	layers, names, err := archivedLayers(ctx, in)
	if err != nil {
		return nil, err
	}
	l, err := chooseArchived(in, layers, names)
	if err != nil {
		return nil, err
	}
	if err := l.unpack(ctx, in); err != nil {
		return nil, l.failed(err)
	}
	inner := in.Inner(l.path, l.layer)
	s, err := openFormat(ctx, inner)
	if err != nil {
		return nil, l.failed(err)
	}
	if source.Extension(in.Path) == ".gz" {
		s.Format = gzipPrefix + s.Format
		return s, nil
	}
	isForeign := func(m archive.Member) bool { return !shapefile.IsOwnPart(m.Name, source.Stem(l.name)) }
	if s.Format = "zipped " + s.Format; s.Dialect != nil && !slices.ContainsFunc(l.archive.Members, isForeign) {
		s.Dialect.Layer = source.Stem(l.name)
	} else {
		s.Dialect = nil // only a lone Shapefile can be zipped again
	}
	return s, nil
}
