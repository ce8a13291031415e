package cloud

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
)

type tableChange struct {
	Identifier   restIdentifier      `json:"identifier"`
	Requirements []table.Requirement `json:"requirements"`
	Updates      []table.Update      `json:"updates"`
}

func (c *restCatalog) CommitTable(ctx context.Context, ident table.Identifier, requirements []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	var answer tableAnswer
	err := c.commit([]table.TableCommit{{Identifier: ident, Requirements: requirements, Updates: updates}}, func(changes []tableChange) error {
		return c.change(ctx, ident, http.MethodPost, c.tablePath(ident), changes[0], &answer)
	})
	if err != nil {
		return nil, "", err
	}
	meta, err := table.ParseMetadataBytes(answer.Metadata)
	if err != nil {
		return nil, "", fmt.Errorf("%w: %w", lake.ErrUnknownOutcome, err)
	}
	return meta, answer.Location, nil
}

// CommitTransaction fails with [errors.ErrUnsupported] if the server turns out not to have the endpoint.
func (c *restCatalog) CommitTransaction(ctx context.Context, commits []table.TableCommit) error {
	err := c.commit(commits, func(changes []tableChange) error {
		return c.change(ctx, nil, http.MethodPost, "transactions/commit", map[string]any{"table-changes": changes}, nil)
	})
	if code := status(err); code == http.StatusNotFound || declined(err) && code != http.StatusBadRequest {
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	return err
}

// commit sends changes, and sends them again without their tags if the server declines them.
func (c *restCatalog) commit(commits []table.TableCommit, send func([]tableChange) error) error {
	var tagged, untagged []tableChange
	hasTags := false
	for _, commit := range commits {
		change := tableChange{identify(commit.Identifier), append([]table.Requirement{}, commit.Requirements...), splitSnapshotRemovals(commit.Updates)}
		bare := withoutTags(change)
		tagged, untagged = append(tagged, change), append(untagged, bare)
		hasTags = hasTags || len(bare.Updates) < len(change.Updates) || len(bare.Requirements) < len(change.Requirements)
	}
	if c.noTags.Load() {
		tagged, hasTags = untagged, false
	}
	err := send(tagged)
	if hasTags && declined(err) {
		if err = send(untagged); err == nil {
			c.noTags.Store(true)
		}
	}
	if declined(err) && slices.ContainsFunc(untagged, makesBranch) {
		return fmt.Errorf("%w: %w", lake.ErrNoBranches, err)
	}
	if status(err) == http.StatusConflict {
		return fmt.Errorf("%w: %w", lake.ErrConflict, err)
	}
	return err
}

// makesBranch reports whether a change only starts a branch other than main.
func makesBranch(change tableChange) bool {
	isBranch := func(u table.Update) bool {
		fields := inspect(u)
		return fields.Type == string(table.BranchRef) && fields.RefName != table.MainBranch
	}
	addsSnapshot := func(u table.Update) bool { return u.Action() == table.UpdateAddSnapshot }
	return !slices.ContainsFunc(change.Updates, addsSnapshot) && slices.ContainsFunc(change.Updates, isBranch)
}

// splitSnapshotRemovals uses a separate update for each snapshot to remove, as Iceberg Java 1.8 and older require.
func splitSnapshotRemovals(updates []table.Update) []table.Update {
	split := []table.Update{}
	for _, update := range updates {
		if update.Action() != table.UpdateRemoveSnapshots {
			split = append(split, update)
			continue
		}
		for _, id := range inspect(update).SnapshotIDs {
			split = append(split, table.NewRemoveSnapshotsUpdate([]int64{id}, false))
		}
	}
	return split
}

// withoutTags removes the updates that create tags, and the requirements that a ref other than main be absent.
func withoutTags(change tableChange) tableChange {
	change.Updates = slices.DeleteFunc(slices.Clone(change.Updates), func(u table.Update) bool {
		return u.Action() == table.UpdateSetSnapshotRef && inspect(u).Type == string(table.TagRef)
	})
	change.Requirements = slices.DeleteFunc(slices.Clone(change.Requirements), func(r table.Requirement) bool {
		fields := inspect(r)
		return fields.Ref != "" && fields.Ref != table.MainBranch && fields.SnapshotID == nil
	})
	return change
}

type refFields struct {
	Type, Ref   string
	RefName     string  `json:"ref-name"`
	SnapshotID  *int64  `json:"snapshot-id"`
	SnapshotIDs []int64 `json:"snapshot-ids"`
}

// inspect reads an update or a requirement, which iceberg-go shows only as JSON.
func inspect(v any) (fields refFields) {
	encoded, _ := json.Marshal(v)
	_ = json.Unmarshal(encoded, &fields)
	return fields
}
