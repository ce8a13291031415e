package cloud

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// bucket is what the three services have in common. Keys are literal. Each call retries by itself.
type bucket interface {
	// get reads a range, or everything for a length of 0. A negative offset asks for the last bytes,
	// but any range of that length will do.
	get(ctx context.Context, key string, offset, length int64) (piece, error)
	// put fails with lake.ErrConflict if a version is given and the object has another. "" means absent.
	put(ctx context.Context, key string, data []byte, version *string) error
	remove(ctx context.Context, key string) error
	// list gives keys as locations.
	list(ctx context.Context, prefix string, visit func(storage.Object) error) error

	startUpload(ctx context.Context, key string) (upload, error)
	putPart(ctx context.Context, u upload, p part) (receipt string, err error)
	finishUpload(ctx context.Context, u upload, receipts []string) error
	abortUpload(ctx context.Context, u upload) error
}

type bucketOpener func(ctx context.Context, access access, scheme, host string) (bucket, error)

var bucketOpeners = map[string]bucketOpener{
	"s3": openS3, "s3a": openS3, "s3n": openS3,
	"gs": openGCS, "gcs": openGCS,
	"abfs": openAzure, "abfss": openAzure, "wasb": openAzure, "wasbs": openAzure,
}

// access is what it takes to reach a table's files.
type access struct {
	props properties
	// scoped credentials replace those of props below their prefix.
	scoped []scopedCredentials
	// catalog, if the table came from a REST catalog, can sign requests.
	catalog *restCatalog
	table   table.Identifier
	signing *signingConfig
}

type scopedCredentials struct {
	Prefix string     `json:"prefix"`
	Config properties `json:"config"`
}

// overlay merges two sets of properties, and never mixes parts of two sets of S3 credentials.
func overlay(base, over properties) properties {
	merged := properties{}
	maps.Copy(merged, base)
	if over["s3.access-key-id"] != "" {
		for _, key := range []string{"s3.session-token", "s3.role-arn", "client.role-arn"} {
			delete(merged, key)
		}
	}
	maps.Copy(merged, over)
	return merged
}

func isExpiry(key string) bool {
	return strings.Contains(key, "token-expires-at") || key == "expiration-time"
}

// expiry is when the first of these credentials ends, or zero.
func (p properties) expiry() (first time.Time) {
	for key, value := range p {
		if ms, err := strconv.ParseInt(value, 10, 64); err == nil && isExpiry(key) {
			if at := time.UnixMilli(ms); first.IsZero() || at.Before(first) {
				first = at
			}
		}
	}
	return first
}

// store is a [storage.Store] over any number of buckets.
type store struct {
	// renew, if set, fetches credentials to replace those about to expire.
	renew func(context.Context) (access, error)

	mu      sync.Mutex
	access  access
	granted time.Time
	clients map[string]client // by bucket and credentials
}

type client struct {
	bucket
	props   properties
	expires time.Time
}

func newStore(a access) *store {
	return &store{access: a, granted: time.Now(), clients: map[string]client{}}
}

func openStore(_ context.Context, props map[string]string, _ string) (storage.VersionedStore, error) {
	return newStore(access{props: props}), nil
}

// with runs one request on the bucket that holds a location.
func (s *store) with(ctx context.Context, op, location string, call func(b bucket, key string) error) error {
	scheme, rest, _ := strings.Cut(location, "://")
	host, key, _ := strings.Cut(rest, "/")
	c, err := s.client(ctx, strings.ToLower(scheme), host, location)
	if err == nil {
		err = call(c.bucket, key)
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: storage.MaskURI(location), Err: storage.Redact(err, c.props)}
	}
	return nil
}

func (s *store) client(ctx context.Context, scheme, host, location string) (client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.cachedClient(ctx, scheme, host, location)
	margin := min(5*time.Minute, c.expires.Sub(s.granted)/2)
	if err != nil || s.renew == nil || c.expires.IsZero() || time.Until(c.expires) > max(margin, 0) {
		return c, err
	}
	renewed, err := s.renew(ctx)
	if err != nil {
		return c, fmt.Errorf("renew the credentials: %w", err)
	}
	s.access, s.granted, s.clients = renewed, time.Now(), map[string]client{}
	return s.cachedClient(ctx, scheme, host, location)
}

func (s *store) cachedClient(ctx context.Context, scheme, host, location string) (client, error) {
	var best scopedCredentials
	for _, scoped := range s.access.scoped {
		if strings.HasPrefix(location, scoped.Prefix) && len(scoped.Prefix) >= len(best.Prefix) {
			best = scoped
		}
	}
	id := scheme + "://" + host + " " + best.Prefix
	if c, ok := s.clients[id]; ok {
		return c, nil
	}
	open, ok := bucketOpeners[scheme]
	if !ok || host == "" {
		return client{}, errors.New("expected a location like s3://bucket/path, gs://bucket/path or abfss://container@account.dfs.core.windows.net/path")
	}
	a := s.access
	a.props = withAzureEnvironment(overlay(a.props, best.Config))
	b, err := open(context.WithoutCancel(ctx), a, scheme, host)
	c := client{b, a.props, a.props.expiry()}
	if err == nil {
		s.clients[id] = c
	}
	return c, err
}

func (s *store) Remove(ctx context.Context, location string) error {
	if err := fault.At("remove", location); err != nil {
		return err
	}
	err := s.with(ctx, "remove", location, func(b bucket, key string) error { return b.remove(ctx, key) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *store) Walk(ctx context.Context, folder string, visit func(storage.Object) error) error {
	folder = strings.TrimRight(folder, "/") + "/"
	var stopped error
	err := s.with(ctx, "list", folder, func(b bucket, prefix string) error {
		return b.list(ctx, prefix, func(object storage.Object) error {
			if !strings.HasSuffix(object.Location, "/") { // a folder's marker is no file
				object.Location = folder + strings.TrimPrefix(object.Location, prefix)
				stopped = visit(object)
			}
			return stopped
		})
	})
	if stopped != nil {
		return stopped
	}
	return err
}

func (s *store) ReadVersion(ctx context.Context, location string) ([]byte, string, error) {
	o, err := s.open(ctx, location)
	if err != nil {
		return nil, "", err
	}
	data := make([]byte, o.first.size)
	if _, err := o.ReadAt(data, 0); err != nil {
		return nil, "", err
	}
	return data, o.first.version, nil
}

func (s *store) WriteIf(ctx context.Context, location string, data []byte, version string) error {
	// Some stores that speak S3, such as Google's, take a condition on a write and ignore it.
	if strings.HasPrefix(location, "s3") {
		if _, current, err := s.ReadVersion(ctx, location); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		} else if current != version {
			return conflictAt(location)
		}
	}
	err := s.put(ctx, location, data, &version)
	if status(err) == http.StatusNotImplemented {
		return s.writeAndCheck(ctx, location, data)
	}
	if errors.Is(err, lake.ErrConflict) {
		// When an answer is lost, the repeated request conflicts with our own write.
		if stored, _, readErr := s.ReadVersion(ctx, location); readErr == nil && bytes.Equal(stored, data) {
			return nil
		}
	}
	return err
}

func conflictAt(location string) error {
	return &fs.PathError{Op: "write", Path: storage.MaskURI(location), Err: lake.ErrConflict}
}

// writeAndCheck is for a store that refuses conditional writes, such as Backblaze B2. It reads the file
// back, to find a writer that came at the same time.
func (s *store) writeAndCheck(ctx context.Context, location string, data []byte) error {
	if err := s.put(ctx, location, data, nil); err != nil {
		return err
	}
	stored, _, err := s.ReadVersion(ctx, location)
	if err == nil && !bytes.Equal(stored, data) {
		return conflictAt(location)
	}
	return err
}

func (s *store) put(ctx context.Context, location string, data []byte, version *string) error {
	if err := fault.At("write", location); err != nil {
		return err
	}
	return s.with(ctx, "write", location, func(b bucket, key string) error { return b.put(ctx, key, data, version) })
}
