package cloud

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// portableSigner leaves Accept-Encoding out of the signature, because Google's S3 endpoint
// rewrites that header before it checks.
type portableSigner struct{ s3.HTTPSignerV4 }

func (s portableSigner) SignHTTP(ctx context.Context, keys aws.Credentials, r *http.Request, hash, service, region string, at time.Time, options ...func(*v4.SignerOptions)) error {
	if encodings, ok := r.Header["Accept-Encoding"]; ok {
		r.Header.Del("Accept-Encoding")
		defer func() { r.Header["Accept-Encoding"] = encodings }()
	}
	return s.HTTPSignerV4.SignHTTP(ctx, keys, r, hash, service, region, at, options...)
}

// signingConfig is what a catalog wants back with each request to sign.
type signingConfig struct {
	Properties properties  `json:"properties"`
	Headers    http.Header `json:"headers"`
}

// remoteSigner has a REST catalog sign each S3 request, for servers that hand out no credentials.
type remoteSigner struct{ access }

func (s remoteSigner) address() string {
	endpoint := s.props.first("signer.endpoint", "s3.signer.endpoint")
	ownRoute := slices.Contains(s.catalog.endpoints, "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}/sign")
	switch {
	case strings.Contains(endpoint, "://"):
		return endpoint
	case endpoint == "" && s.table != nil && (ownRoute || s.signing != nil):
		return s.catalog.root + s.catalog.tablePath(s.table) + "/sign"
	}
	server := s.props.first("signer.uri", "s3.signer.uri", "uri")
	return strings.TrimRight(server, "/") + "/" + strings.TrimLeft(cmp.Or(endpoint, "v1/aws/s3/sign"), "/")
}

func (s remoteSigner) SignHTTP(ctx context.Context, _ aws.Credentials, r *http.Request, _, _, region string, _ time.Time, _ ...func(*v4.SignerOptions)) error {
	r.Header.Del("X-Amz-Content-Sha256") // the signer never sees the body
	config := value(s.signing)
	unsigned := map[string]any{"method": r.Method, "region": region, "uri": r.URL.String(), "headers": r.Header}
	if len(config.Properties) > 0 {
		unsigned["properties"] = config.Properties
	}
	var signed struct {
		URI     string
		Headers map[string][]string
	}
	_, err := s.catalog.exchange(ctx, s.table, request{method: http.MethodPost, url: s.address(), header: config.Headers}, unsigned, &signed)
	if err != nil {
		// Not wrapped: the request has had its retries.
		return errors.New("have the catalog sign the request: " + err.Error())
	}
	for name, values := range signed.Headers {
		r.Header.Set(name, strings.Join(values, ","))
	}
	r.URL, err = url.Parse(cmp.Or(signed.URI, r.URL.String()))
	return err
}
