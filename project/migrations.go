package project

import (
	"context"
	"errors"

	"github.com/firn/firn/internal/publish/stac"
)

// UpdateSTACAfterMigrations describes the project's collections anew. changed maps those that migrations gave a new
// version to its number. It looks at all that the folder describes, because the last run may have been killed before it could.
func (p *Project) UpdateSTACAfterMigrations(ctx context.Context, changed map[string]string) error {
	backend, err := p.Backend(ctx)
	if err != nil || backend.Name() != Iceberg {
		return err
	}
	ids, err := backend.Collections(ctx)
	errs := []error{err}
	for _, id := range ids {
		if number, isChanged := changed[id]; isChanged || isFile(p.path(id, stac.CollectionFile)) {
			if err := p.UpdateSTAC(ctx, id); err != nil && isChanged { // check reports on the others
				errs = append(errs, behind(id, number, err))
			}
		}
	}
	return errors.Join(errs...)
}
