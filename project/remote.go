package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format/shapefile"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
)

var (
	// ErrNoRemote means that no address was given, and that the setting "remote" is empty.
	ErrNoRemote = errors.New("no remote")
	// ErrRemoteNewer means that a push would replace a version that the project is not built on.
	ErrRemoteNewer = errors.New("the remote is newer")
	// ErrRemoteBusy means that another folder is pushing to the same place.
	ErrRemoteBusy = remote.ErrBusy
	// ErrDiverged means that a pull would replace versions that the remote does not have.
	ErrDiverged = errors.New("the histories have diverged")
	// ErrInvalidRemote means that a published catalog is damaged, or asks for something unsafe.
	ErrInvalidRemote = remote.ErrInvalid
)

const (
	remoteSetting = "remote"
	// transferDir holds files on their way, and the lock lets one push or pull of the folder use it.
	transferDir  = notesDir + "/transfer"
	transferLock = notesDir + "/.transfer.lock"

	defaultTransfers = 8
	statusPatience   = 10 * time.Second
)

// RemoteOptions say how to reach a published catalog.
type RemoteOptions struct {
	// Address is a folder, or an s3://, gs://, az://, abfss:// or, to read, https:// URL. Empty is the setting "remote".
	Address string
	// Collection, if set, is the only one to work on.
	Collection string
	// Profile names an AWS profile.
	Profile string
	// Transfers is how many files move at once. Zero means 8.
	Transfers int
	// Client, if set, fetches from the web.
	Client *http.Client
}

func (o RemoteOptions) transfers() int { return cmp.Or(max(o.Transfers, 0), defaultTransfers) }

// openRemote takes Portolan's settings. It does not use the Iceberg catalog's, whose store may be another.
func (p *Project) openRemote(ctx context.Context, opts RemoteOptions) (*remote.Catalog, error) {
	setting := func(key string) string { return p.Setting(key, opts.Collection).Value }
	address := cmp.Or(opts.Address, setting(remoteSetting))
	if address == "" {
		return nil, fmt.Errorf("%w: give its address, or put %s=ADDRESS in the project's .env", ErrNoRemote, variableName(remoteSetting))
	}
	if folder, local := storage.LocalPath(address); local && opts.Address == "" && !filepath.IsAbs(folder) {
		address = p.path(folder)
	}
	endpoint := setting("s3_endpoint")
	if plain := slices.Contains([]string{"false", "0", "no", "off"}, strings.ToLower(setting("s3_use_ssl"))); plain && endpoint != "" && !strings.Contains(endpoint, "://") {
		endpoint = "http://" + endpoint
	}
	props := map[string]string{
		"s3.profile-name": cmp.Or(opts.Profile, setting("aws_profile"), setting("profile")), "s3.region": setting("region"), "s3.endpoint": endpoint,
		"adls.connection-string": os.Getenv("AZURE_STORAGE_CONNECTION_STRING"),
		"adls.account-key":       cmp.Or(os.Getenv("AZURE_STORAGE_ACCOUNT_KEY"), os.Getenv("AZURE_STORAGE_KEY")),
		"adls.sas-token":         os.Getenv("AZURE_STORAGE_SAS_TOKEN"),
	}
	maps.DeleteFunc(props, func(_, value string) bool { return value == "" })
	return remote.Open(ctx, address, props, opts.Client)
}

// transferring runs work with an empty transferDir, which it then removes.
func (p *Project) transferring(ctx context.Context, work func() error) error {
	if err := p.makeNotesDir(); err != nil {
		return err
	}
	return disk.Locked(ctx, p.path(transferLock), func() error {
		if err := os.RemoveAll(p.path(transferDir)); err != nil {
			return err
		}
		defer os.RemoveAll(p.path(transferDir))
		return work()
	})
}

// Sync says how a collection stands to its published copy.
type Sync string

// The ways that a collection can stand to its published copy.
const (
	InSync Sync = "in_sync"
	// Ahead means that the remote's current version, if it has one, is one of this project's earlier ones.
	Ahead Sync = "ahead"
	// Behind means that this project's current version, if it has one, is one of the remote's earlier ones.
	Behind   Sync = "behind"
	Diverged Sync = "diverged"
)

// pair is a collection here and on a remote.
type pair struct {
	*folder
	history []collection.Version
	there   *remote.Collection
	sync    Sync
}

func (p *Project) openPair(ctx context.Context, catalog *remote.Catalog, id string) (_ *pair, err error) {
	c := &pair{}
	if c.folder, err = p.openFolder(ctx, id); err != nil {
		return nil, err
	}
	if c.history, err = p.backend.Versions(ctx, id); err != nil && !errors.Is(err, collection.ErrUnsupported) {
		return nil, err
	}
	if c.there, err = catalog.Collection(ctx, id); err != nil {
		return nil, err
	}
	theirs := c.there.Log.Last()
	switch {
	case theirs.Number == "":
		c.sync = Ahead
	case isSameVersion(c.view.Version, theirs):
		c.sync = InSync
	case !c.exists() || c.base().Number != "":
		c.sync = Behind
	case slices.Contains(c.notes.Shared, theirs.Time().UnixMilli()),
		slices.ContainsFunc(c.history, func(v collection.Version) bool { return isSameVersion(v, theirs) }):
		c.sync = Ahead
	default:
		c.sync = Diverged
	}
	return c, nil
}

// base is the remote's entry for this project's current version. It is zero if there is none.
func (c *pair) base() versions.Entry {
	for _, entry := range c.there.Log.Versions {
		if isSameVersion(c.view.Version, entry) {
			return entry
		}
	}
	return versions.Entry{}
}

// isSameVersion goes by the time too, because two projects can each make a 1.1.0 of their own.
func isSameVersion(v collection.Version, entry versions.Entry) bool {
	return v.Created.UnixMilli() == entry.Time().UnixMilli() && (v.Number == entry.Number || strings.HasPrefix(v.Message, renumbered(entry.Number)))
}

// renumbered starts the message of a pulled version whose number was taken here.
func renumbered(number string) string { return "Remote version " + number + "." }

const sharedRemembered = 32

func (n *notes) share(created time.Time) {
	if !slices.Contains(n.Shared, created.UnixMilli()) {
		n.Shared = append(n.Shared[max(len(n.Shared)-sharedRemembered, 0):], created.UnixMilli())
	}
}

// AskRemote fills in how each collection stands to the published catalog. It gives up after ten seconds.
func (p *Project) AskRemote(ctx context.Context, statuses []CollectionStatus, opts RemoteOptions) error {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	catalog, err := p.openRemote(ctx, opts)
	if err != nil {
		return err
	}
	added := map[string]*CollectionStatus{}
	for i, s := range statuses {
		if s.View != nil {
			added[s.ID] = &statuses[i]
		}
	}
	_, err = forEach(ctx, slices.Collect(maps.Keys(added)), func(ctx context.Context, id string) (*pair, error) {
		c, err := p.openPair(ctx, catalog, id)
		if err == nil {
			added[id].RemoteVersion, added[id].Sync = c.there.Log.Last().Number, c.sync
		}
		return c, err
	})
	return err
}

// publicFile is a file of a published collection.
type publicFile struct {
	name string
	// keys are the assets that it stands for: one, unless the table's rows cannot be told apart.
	keys  []string
	rows  bool
	whole bool
}

// publicFiles names each asset's published file. Rows become GeoParquet, under a name that nothing else has.
func (f *folder) publicFiles() (files []publicFile) {
	view := f.view
	taken, whole := map[string]bool{}, view.Table != nil && (view.Foreign || view.FromPortolan)
	var others []string
	for _, key := range slices.Sorted(maps.Keys(view.Assets)) {
		switch rows := view.Assets[key].Format != ""; {
		case isPortolans(key), f.isSource(key), shapefile.IsSidecar(f.path(key)):
		case f.isOnlyInFolder(key) && isGenerated(f.path(key)):
		case !rows || isParquet(key) && !whole:
			files, taken[strings.ToLower(key)] = append(files, publicFile{key, []string{key}, rows, false}), true
		default:
			others = append(others, key)
		}
	}
	free := func(stem string) string {
		name := stem + ".parquet"
		for n := 2; taken[strings.ToLower(name)]; n++ {
			name = fmt.Sprintf("%s-%d.parquet", stem, n)
		}
		taken[strings.ToLower(name)] = true
		return name
	}
	switch {
	case whole && len(others) == 1:
		files = append(files, publicFile{free(stem(others[0])), others, true, true})
	case whole && view.Schema.NumFields() > 0:
		files = append(files, publicFile{free(path.Base(view.Collection)), others, true, true})
	default:
		for _, key := range others {
			files = append(files, publicFile{free(stem(key)), []string{key}, true, false})
		}
	}
	slices.SortFunc(files, func(a, b publicFile) int { return strings.Compare(a.name, b.name) })
	return files
}

// isOnlyInFolder reports whether the working file is an asset's only copy. Portolan's tables keep nothing but rows.
func (f *folder) isOnlyInFolder(key string) bool {
	asset, tracked := f.view.Assets[key]
	return f.solo || tracked && asset.Format == "" && asset.Stored == ""
}

// isPortolans recognises by name what Portolan lists among a version's assets, but made itself.
func isPortolans(key string) bool {
	return isDescription(key) || key == "items.parquet" || strings.HasSuffix(key, stac.PortolanThumbnail)
}
