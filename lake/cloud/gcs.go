package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// gcsBucket speaks Cloud Storage's JSON API. Google's client would link gRPC, and slow every start.
type gcsBucket struct {
	api
	objects, uploads string // URLs
	billTo           string
}

func openGCS(ctx context.Context, a access, _, name string) (bucket, error) {
	tokens := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: a.props["gcs.oauth2.token"]})
	anonymous := a.props.is("gcs.no-auth")
	if a.props["gcs.oauth2.token"] == "" && !anonymous {
		var err error
		if tokens, err = google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/devstorage.read_write"); err != nil {
			return nil, err
		}
	}
	host := strings.TrimRight(cmp.Or(withScheme(a.props["gcs.service.host"]), "https://storage.googleapis.com"), "/")
	path := "/storage/v1/b/" + url.PathEscape(name) + "/o"
	b := &gcsBucket{objects: host + path, uploads: host + "/upload" + path}
	if a.props.is("gcs.requester-pays") {
		b.billTo = a.props["gcs.project-id"]
	}
	b.api = api{networkOf(a.props, "gcs").client(nil), func(r *http.Request, _ []byte, _ bool) error {
		token, err := tokens.Token()
		if err == nil && !anonymous {
			token.SetAuthHeader(r)
		}
		return err
	}}
	return b, nil
}

func (b *gcsBucket) call(ctx context.Context, req request, query url.Values) (response, error) {
	if b.billTo != "" {
		query.Set("userProject", b.billTo)
	}
	req.url += "?" + query.Encode()
	resp, err := b.send(ctx, req)
	switch resp.status {
	case http.StatusNotFound:
		if req.method != http.MethodPost && !query.Has("prefix") { // else it is the bucket that is missing
			err = fs.ErrNotExist
		}
	case http.StatusPreconditionFailed:
		err = lake.ErrConflict
	case http.StatusRequestedRangeNotSatisfiable:
		err = errEmptyRange
	}
	return resp, err
}

func (b *gcsBucket) object(key string) string { return b.objects + "/" + url.PathEscape(key) }

func (b *gcsBucket) get(ctx context.Context, key string, offset, length int64) (piece, error) {
	header := http.Header{}
	if length > 0 {
		header.Set("Range", rangeHeader(offset, length))
	}
	resp, err := b.call(ctx, request{method: http.MethodGet, url: b.object(key), header: header}, url.Values{"alt": {"media"}})
	modified, _ := http.ParseTime(resp.header.Get("Last-Modified"))
	return newPiece(resp.body, resp.header.Get("Content-Range"), resp.header.Get("X-Goog-Generation"), modified), err
}

func (b *gcsBucket) put(ctx context.Context, key string, data []byte, version *string) error {
	query := url.Values{"uploadType": {"media"}, "name": {key}}
	if version != nil {
		query.Set("ifGenerationMatch", cmp.Or(*version, "0"))
	}
	header := http.Header{"Content-Type": {contentType(key)}}
	_, err := b.call(ctx, request{method: http.MethodPost, url: b.uploads, header: header, body: data}, query)
	return err
}

func (b *gcsBucket) remove(ctx context.Context, key string) error {
	_, err := b.call(ctx, request{method: http.MethodDelete, url: b.object(key)}, url.Values{})
	return err
}

func (b *gcsBucket) list(ctx context.Context, prefix string, visit func(storage.Object) error) error {
	for query := (url.Values{"prefix": {prefix}}); ; {
		resp, err := b.call(ctx, request{method: http.MethodGet, url: b.objects}, query)
		if err != nil {
			return err
		}
		var page struct {
			NextPageToken string
			Items         []struct {
				Name    string
				Size    int64 `json:",string"`
				Updated time.Time
			}
		}
		if err := json.Unmarshal(resp.body, &page); err != nil {
			return err
		}
		for _, item := range page.Items {
			if err := visit(storage.Object{Location: item.Name, Size: item.Size, Modified: item.Updated}); err != nil {
				return err
			}
		}
		if page.NextPageToken == "" {
			return nil
		}
		query.Set("pageToken", page.NextPageToken)
	}
}

func (b *gcsBucket) startUpload(ctx context.Context, key string) (upload, error) {
	header := http.Header{"X-Upload-Content-Type": {contentType(key)}, "Content-Type": {"application/json"}}
	start := request{method: http.MethodPost, url: b.uploads, header: header, body: []byte("{}")}
	resp, err := b.call(ctx, start, url.Values{"uploadType": {"resumable"}, "name": {key}})
	return upload{key: key, id: resp.header.Get("Location"), ordered: true}, err
}

// putPart uploads a part, and finishes the upload if it is the last. The service may keep only the start of any other
// part.
func (b *gcsBucket) putPart(ctx context.Context, u upload, p part) (string, error) {
	end, total := p.offset+int64(len(p.data)), "*"
	if p.last {
		total = strconv.FormatInt(end, 10)
	}
	for from, attempt := p.offset, 0; attempt < maxAttempts; attempt++ {
		header := http.Header{"Content-Range": {fmt.Sprintf("bytes %d-%d/%s", from, end-1, total)}}
		resp, err := b.send(ctx, request{method: http.MethodPut, url: u.id, header: header, body: p.data[from-p.offset:]})
		if resp.status != http.StatusPermanentRedirect { // which here means "go on"
			return "", err
		}
		lastKept := int64(-1)
		_, _ = fmt.Sscanf(resp.header.Get("Range"), "bytes=0-%d", &lastKept)
		if from = lastKept + 1; from == end && !p.last {
			return "", nil
		} else if from < p.offset || from >= end {
			break
		}
	}
	return "", errors.New("the server did not keep the bytes it was sent")
}

func (b *gcsBucket) finishUpload(context.Context, upload, []string) error { return nil }

func (b *gcsBucket) abortUpload(ctx context.Context, u upload) error {
	_, err := b.send(ctx, request{method: http.MethodDelete, url: u.id})
	return err
}
