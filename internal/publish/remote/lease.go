package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/firn/firn/internal/iceberg/lake"
)

const (
	leaseFile = ".firn-push.json"
	leaseTime = 2 * time.Minute
)

// ErrBusy means that another folder is pushing to the catalog, or just has.
var ErrBusy = errors.New("someone else is pushing")

// lease is a lock that keeps two pushes from overwriting each other's data files. A conditional write of
// the JSON would detect that too late.
type lease struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

// renewLease takes the lease if it is free, has run out, or was left by a killed push of the same holder.
func (c *Catalog) renewLease(ctx context.Context, holder string) error {
	text, token, err := c.store.ReadVersion(ctx, c.location(leaseFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var held lease
	if json.Unmarshal(text, &held) == nil && held.Holder != holder && time.Now().Before(held.Until) {
		return fmt.Errorf("%w to %s; try again when they finish, or after %s UTC if they were cut off", ErrBusy, c.Name, held.Until.UTC().Format(time.DateTime))
	}
	text, _ = json.Marshal(lease{holder, time.Now().Add(leaseTime)})
	if err = c.store.WriteIf(ctx, c.location(leaseFile), text, token); errors.Is(err, lake.ErrConflict) {
		return fmt.Errorf("%w to %s; try again when they finish", ErrBusy, c.Name)
	}
	return err
}

// hold takes the lease, and renews it until release is called. If a renewal fails, it calls lost with the error.
func (c *Catalog) hold(ctx context.Context, holder string, lost func(error)) (release func(), err error) {
	if err := c.renewLease(ctx, holder); err != nil {
		return nil, err
	}
	stop, kept := make(chan struct{}), make(chan bool, 1)
	go func() {
		for {
			select {
			case <-stop:
				kept <- true
				return
			case <-time.After(leaseTime / 4):
				if err := c.renewLease(ctx, holder); err != nil {
					lost(err)
					kept <- false
					return
				}
			}
		}
	}()
	return func() {
		if close(stop); <-kept {
			_ = c.store.Remove(context.WithoutCancel(ctx), c.location(leaseFile)) // it runs out anyway
		}
	}, nil
}
