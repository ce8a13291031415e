package project

import (
	"context"
	"errors"

	"github.com/firn/firn/internal/worktree"
)

// UpdateSTACAfterMigrations describes the project's collections anew. changed maps those that migrations gave a new
// version to its number. It looks at all that the folder describes, because the last run may have been killed before it could.
func (p *Project) UpdateSTACAfterMigrations(ctx context.Context, changed map[string]string) error {
	tree, err := p.tree(ctx)
	if err != nil {
		return err
	}
	ids, err := tree.Backend.Collections(ctx)
	errs := []error{err}
	for _, id := range ids {
		if number, isChanged := changed[id]; isChanged || tree.IsCollection(tree.Dir(id)) {
			if err := tree.Update(ctx, id, worktree.STACOptions{}, nil); err != nil && isChanged { // check reports on the others
				errs = append(errs, worktree.Behind(id, number, err))
			}
		}
	}
	return errors.Join(errs...)
}
