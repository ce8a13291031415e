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
	// ErrRemoteNewer means that the remote has a version that this project lacks, and a push would replace it.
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
	// Sync says how a collection compares with its published copy.
	Sync = publish.Sync
)

// The values of [Sync].
const (
	InSync = publish.InSync
	// Ahead means that the remote is at one of this project's earlier versions, or has none.
	Ahead = publish.Ahead
	// AfterCommitError means that this project is at one of the remote's earlier versions, or has none.
	Behind   = publish.Behind
	Diverged = publish.Diverged
)

// Push publishes the current versions as a static STAC catalog. It sends only what changed. If it is interrupted, each
// collection on the remote is complete at its old or its new version, and another push finishes the job. If a collection
// fails, Push returns the result so far with the error.
func (p *Project) Push(ctx context.Context, opts PushOptions) (*Transferred, error) {
	tree, err := p.tree(ctx)
	if err := cmp.Or(err, p.RequireMain("a push")); err != nil {
		return nil, err
	}
	return publish.Push(ctx, tree, opts)
}

// Pull fetches a published catalog's current versions, and keeps their numbers. Everything is downloaded and checked before
// anything changes. It fails with [ErrUnrecorded] rather than overwrite an edit.
//
// If both sides have new versions, it merges them into another one. If that is not possible, it fails with [*Conflicts] if
// [Project.Resolve] can help, and otherwise with [ErrDiverged].
func (p *Project) Pull(ctx context.Context, opts PullOptions) (*Transferred, error) {
	pulled, err := p.pull(ctx, opts, worktree.Merging{DryRun: opts.DryRun})
	if opts.DryRun {
		return pulled, err
	}
	var done []string
	if earlier, _ := p.readStopped(); err == nil && earlier != nil {
		done = slices.DeleteFunc(earlier.Assets, func(asset string) bool { return opts.Collection != "" && !worktree.Within(asset, opts.Collection) })
	}
	// The stopped command must work from any folder, and must hold no credentials.
	if folder, local := storage.LocalPath(opts.Address); local && opts.Address != "" {
		opts.Address, _ = filepath.Abs(folder) // this can fail only if the pull has failed too
	}
	opts.Address = remote.WithoutCredentials(opts.Address)
	return pulled, p.updateStopped(stoppedCommand{Pull: &opts}, done, err)
}

func (p *Project) pull(ctx context.Context, opts PullOptions, merging worktree.Merging) (*Transferred, error) {
	tree, err := p.tree(ctx)
	if err := cmp.Or(err, p.RequireMain("a pull")); err != nil {
		return nil, err
	}
	tree.Merging = merging
	return publish.Pull(ctx, tree, opts)
}

// AskRemote fills in RemoteVersion and Sync of each status from the published catalog. It gives up after ten seconds.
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
