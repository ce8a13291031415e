package project

import (
	"context"
	"errors"

	"github.com/firn/firn/internal/worktree"
)

// UpdateSTACAfterMigrations rewrites the STAC of the project's collections. The changed map gives the new version number of
// each collection that was migrated. The other collections are updated too, because an earlier run may have been killed
// before it wrote their STAC.
func (p *Project) UpdateSTACAfterMigrations(ctx context.Context, changed map[string]string) error {
	tree, err := p.tree(ctx)
	if err != nil {
		return err
	}
	ids, err := tree.Backend.Collections(ctx)
	errs := []error{err}
	for _, id := range ids {
		if number, isChanged := changed[id]; isChanged || tree.IsCollection(tree.Dir(id)) {
			if err := tree.Update(ctx, id, worktree.STACOptions{}, nil); err != nil && isChanged { // 'firn check' reports failures in the others
				errs = append(errs, worktree.AfterCommitError(id, number, err))
			}
		}
	}
	return errors.Join(errs...)
}
