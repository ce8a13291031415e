package migrate

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"sync"
	"syscall"
	"time"

	"github.com/firn/firn/internal/iceberg/lake"
)

const (
	leaseProperty = "firn.lease"
	leaseTerm     = 15 * time.Second
)

// holder is the value of the lease property.
type holder struct {
	Token   string    `json:"token"`
	Who     string    `json:"who"`
	PID     int       `json:"pid"`
	Expires time.Time `json:"expires"`
}

var whoami = sync.OnceValue(func() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
})

// holder is zero when the lease is free.
func (h *migrationLog) holder() (current holder) {
	_ = json.Unmarshal([]byte(h.property(leaseProperty)), &current) // nobody holds a lease that cannot be read
	return current
}

// alive guesses whether the holder is still running. A wrong guess can stop a live run, but never makes a migration
// run twice, because each commit asserts the snapshot that the run last wrote.
func (h holder) alive() bool {
	if time.Now().After(h.Expires) {
		return false
	}
	if h.Who != whoami() {
		return true
	}
	process, err := os.FindProcess(h.PID)
	return err == nil && !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// lease is the exclusive right to write history. A table property names its holder. REST catalogs cannot assert a
// property, so each change to it also adds a snapshot and asserts the main branch.
type lease struct {
	me       holder
	stop     context.CancelFunc
	renewals sync.WaitGroup

	mu      sync.Mutex // held for each commit
	history *migrationLog
	stale   bool // a commit failed, so the table must be read again
	lost    error
}

// historyChange is one commit to the history table.
type historyChange struct {
	rows   []row
	set    map[string]string
	remove []string
}

// acquire waits for the lease, and returns with the history freshly read.
func acquire(ctx context.Context, h *migrationLog, waiting func(who string)) (*lease, error) {
	l := &lease{history: h, me: holder{Token: rand.Text(), Who: whoami(), PID: os.Getpid()}}
	err := lake.Retry(ctx, func() error {
		if err := awaitLease(ctx, h, waiting); err != nil {
			return err
		}
		return l.write(ctx, historyChange{})
	})
	if err != nil {
		return nil, fmt.Errorf("take the migration lease: %w", err)
	}
	renewing, stop := context.WithCancel(ctx)
	l.stop = stop
	if err := h.loadRows(ctx); err != nil {
		l.release(ctx)
		return nil, err
	}
	l.renewals.Go(func() { l.renew(renewing) })
	return l, nil
}

// awaitLease waits until the lease is free, or until its holder has not renewed it for a whole term. That does not
// depend on the holder's clock.
func awaitLease(ctx context.Context, h *migrationLog, waiting func(who string)) error {
	var seen holder
	var since time.Time
	for pause := 20 * time.Millisecond; ; pause = min(pause*2, time.Second) {
		if err := h.loadTable(ctx); err != nil {
			return err
		}
		current := h.holder()
		if !current.alive() {
			return nil
		}
		if seen.Token == "" {
			waiting(fmt.Sprintf("%s (process %d)", current.Who, current.PID))
		}
		if !current.Expires.Equal(seen.Expires) {
			seen, since = current, time.Now()
		} else if time.Since(since) > leaseTerm {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (l *lease) renew(ctx context.Context) {
	ticker := time.NewTicker(leaseTerm / 6)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		l.mu.Lock()
		due := time.Until(l.me.Expires) < leaseTerm*2/3
		l.mu.Unlock()
		if due {
			_ = l.record(context.WithoutCancel(ctx), historyChange{}) // the run's next commit meets the same error
		}
	}
}

// release frees the lease. If that fails, the lease expires by itself.
func (l *lease) release(ctx context.Context) {
	l.stop()
	l.renewals.Wait()
	_ = l.record(context.WithoutCancel(ctx), historyChange{remove: []string{leaseProperty}})
}

// record commits a change to history alone.
func (l *lease) record(ctx context.Context, change historyChange) error {
	return lake.Retry(ctx, func() error { return l.commit(ctx, change) })
}

// commit makes one attempt at a change to history, together with changes to other tables.
func (l *lease) commit(ctx context.Context, change historyChange, with ...*lake.Txn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stale && l.lost == nil {
		if err := l.verify(ctx); err != nil {
			return err
		}
	}
	if l.lost != nil && (len(change.rows) > 0 || l.history.holder().Token != l.me.Token) {
		return l.lost
	}
	err := l.write(ctx, change, with...)
	l.stale = err != nil
	return err
}

// verify reloads the history table, and sets lost if another runner has taken the lease or written history.
func (l *lease) verify(ctx context.Context) error {
	h := l.history
	now := &migrationLog{cat: h.cat, ident: h.ident, namespace: h.namespace}
	if err := now.load(ctx); err != nil {
		return err
	}
	h.table, h.tail = now.table, nil
	if now.holder().Token != l.me.Token {
		l.lost = fmt.Errorf("%w: this run's lease lapsed and was taken; run the command again", ErrConcurrentRun)
	} else if !maps.Equal(now.latest, h.latest) {
		l.lost = fmt.Errorf("%w: the history of %s changed during this run; run the command again", ErrConcurrentRun, h.namespace)
	}
	return nil
}

func (l *lease) write(ctx context.Context, change historyChange, with ...*lake.Txn) error {
	l.me.Expires = time.Now().Add(leaseTerm).UTC()
	me, err := json.Marshal(l.me)
	if err != nil {
		return err
	}
	set := map[string]string{leaseProperty: string(me)}
	maps.Copy(set, change.set)
	for _, key := range change.remove {
		delete(set, key)
	}
	change.set = set
	return l.history.commit(ctx, change, with)
}

// intent reads which of this run's announced commits have been made.
func (l *lease) intent(ctx context.Context) (*intent, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.history.readIntent(ctx)
}
