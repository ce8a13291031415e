// Package publish pushes a project's current versions to a static catalog, and pulls them from one.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/settings"
	"github.com/firn/firn/internal/worktree"
)

var (
	// ErrNoRemote means that no address was given, and that the setting "remote" is empty.
	ErrNoRemote = errors.New("no remote")
	// ErrRemoteNewer means that the remote has a version that this project lacks, and a push would replace it.
	ErrRemoteNewer = errors.New("the remote is newer")
	// ErrRemoteBusy means that another folder is pushing to the same place.
	ErrRemoteBusy = remote.ErrBusy
	// ErrDiverged means that both sides have versions of their own, and that a pull cannot merge them.
	ErrDiverged = errors.New("the histories have diverged")
	// ErrInvalidRemote means that a published catalog is damaged, or asks for something unsafe.
	ErrInvalidRemote = remote.ErrInvalid
)

const (
	// transferDir holds the temporary files of a push or a pull. transferLock lets only one of them run at a time.
	transferDir  = worktree.IndexDir + "/transfer"
	transferLock = worktree.IndexDir + "/.transfer.lock"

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
	Client *http.Client `json:"-"`
}

func (o RemoteOptions) transfers() int { return cmp.Or(max(o.Transfers, 0), defaultTransfers) }

// openRemote connects with Portolan's settings. It does not use those of the Iceberg catalog, which may be on another store.
func openRemote(ctx context.Context, tree *worktree.Tree, opts RemoteOptions) (*remote.Catalog, error) {
	setting := func(key string) string { return tree.Settings.Get(key, opts.Collection).Value }
	address := cmp.Or(opts.Address, setting(settings.Remote))
	if address == remote.WithoutCredentials(setting(settings.Remote)) { // a stopped pull saved the address without its credentials
		address = setting(settings.Remote)
	}
	if address == "" {
		return nil, fmt.Errorf("%w: give its address, or put %s=ADDRESS in the project's .env", ErrNoRemote, settings.Variable(settings.Remote))
	}
	if folder, local := storage.LocalPath(address); local && opts.Address == "" && !filepath.IsAbs(folder) {
		address = tree.Path(folder)
	}
	endpoint := setting("s3_endpoint")
	if !tree.Settings.Flag("s3_use_ssl", opts.Collection, true) && endpoint != "" && !strings.Contains(endpoint, "://") {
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
func transferring(ctx context.Context, tree *worktree.Tree, work func() error) error {
	if err := disk.MkdirAll(tree.Path(worktree.IndexDir)); err != nil {
		return err
	}
	return disk.Locked(ctx, tree.Path(transferLock), func() error {
		if err := os.RemoveAll(tree.Path(transferDir)); err != nil {
			return err
		}
		defer os.RemoveAll(tree.Path(transferDir))
		return work()
	})
}
