package project

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/publish"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/worktree"
)

var (
	// ErrNoRemote means that no address was given, and that the setting "remote" is empty.
	ErrNoRemote = publish.ErrNoRemote
	// ErrRemoteNewer means that a push would replace a version that the project is not built on.
	ErrRemoteNewer = publish.ErrRemoteNewer
	// ErrRemoteBusy means that another folder is pushing to the same place.
	ErrRemoteBusy = publish.ErrRemoteBusy
	// ErrDiverged means that both sides have versions of their own, and that a pull cannot merge them.
	ErrDiverged = publish.ErrDiverged
	// ErrInvalidRemote means that a published catalog is damaged, or asks for something unsafe.
	ErrInvalidRemote = publish.ErrInvalidRemote
)

type (
	// RemoteOptions say how to reach a published catalog: its Address, which defaults to the setting
	// "remote", and optionally one Collection, an AWS Profile, the number of Transfers and an HTTP Client.
	RemoteOptions = publish.RemoteOptions
	// PushOptions are [RemoteOptions], Force and DryRun.
	PushOptions = publish.PushOptions
	// PullOptions are [RemoteOptions], Force, Restore, DryRun and WholeRows.
	PullOptions = publish.PullOptions
	// Transferred is the outcome of a push or a pull: its Remote, Collections, Files, Bytes and Notices.
	Transferred = publish.Transferred
	// Transfer is what a push or a pull did for one Collection.
	Transfer = publish.Transfer
	// Sync says how a collection stands to its published copy.
	Sync = publish.Sync
)

// The ways that a collection can stand to its published copy.
const (
	InSync = publish.InSync
	// Ahead means that the remote's current version, if it has one, is one of this project's earlier ones.
	Ahead = publish.Ahead
	// Behind means that this project's current version, if it has one, is one of the remote's earlier ones.
	Behind   = publish.Behind
	Diverged = publish.Diverged
)

// Push publishes the current versions as a static STAC catalog. It sends only what changed.
// Wherever it stops, each collection on the remote is whole, at its old version or its new one,
// and another push finishes the job. If a later collection fails, the result comes with the error.
func (p *Project) Push(ctx context.Context, opts PushOptions) (*Transferred, error) {
	tree, err := p.tree(ctx)
	if err := cmp.Or(err, p.RequireMain("a push")); err != nil {
		return nil, err
	}
	return publish.Push(ctx, tree, opts)
}

// Pull takes a published catalog's current versions, with their numbers. Everything is fetched and checked
// before anything changes. It fails with [ErrUnrecorded] rather than overwrite an edit.
//
// Where both sides have versions of their own, it merges them into a new one. It then fails with
// [*Conflicts] if [Project.Resolve] can help, and otherwise with [ErrDiverged].
func (p *Project) Pull(ctx context.Context, opts PullOptions) (*Transferred, error) {
	pulled, err := p.pull(ctx, opts, worktree.Merging{})
	if opts.DryRun {
		return pulled, err
	}
	var done []string
	if earlier, _ := p.readStopped(); err == nil && earlier != nil {
		done = slices.DeleteFunc(earlier.Assets, func(asset string) bool { return opts.Collection != "" && !worktree.Within(asset, opts.Collection) })
	}
	// The stopped command must work from any folder, and must hold no credentials.
	if folder, local := storage.LocalPath(opts.Address); local && opts.Address != "" {
		opts.Address, _ = filepath.Abs(folder) // if that fails, so has the pull
	}
	opts.Address = remote.WithoutCredentials(opts.Address)
	return pulled, p.noteEnd(stopped{Pull: &opts}, done, err)
}

func (p *Project) pull(ctx context.Context, opts PullOptions, merging worktree.Merging) (*Transferred, error) {
	tree, err := p.tree(ctx)
	if err := cmp.Or(err, p.RequireMain("a pull")); err != nil {
		return nil, err
	}
	tree.Merging = merging
	return publish.Pull(ctx, tree, opts)
}

// AskRemote fills in how each collection stands to the published catalog. It gives up after ten seconds.
func (p *Project) AskRemote(ctx context.Context, statuses []CollectionStatus, opts RemoteOptions) error {
	tree, err := p.tree(ctx)
	if err != nil {
		return err
	}
	var ids []string
	var asked []*CollectionStatus
	for i, s := range statuses {
		if s.View != nil {
			ids, asked = append(ids, s.ID), append(asked, &statuses[i])
		}
	}
	answers, err := publish.Compare(ctx, tree, ids, opts)
	for i, answer := range answers {
		asked[i].RemoteVersion, asked[i].Sync = answer.RemoteVersion, answer.Sync
	}
	return err
}
