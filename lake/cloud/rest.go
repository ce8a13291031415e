package cloud

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// restCatalog speaks the Iceberg REST protocol. iceberg-go's client cannot stage a new table
// before its files are written, and hides the status that tells a refusal from a lost answer.
type restCatalog struct {
	client    *http.Client
	auth      *restAuth
	props     properties
	root      string // ends in "/v1/" and any prefix
	endpoints []string
	store     *store // for tables that come without credentials of their own
	limits    lake.CatalogLimits
	noTags    atomic.Bool
	// needsTableLocation is true for Glue, which must be told where a new table goes.
	needsTableLocation bool
	tableTokens        sync.Map // by the table's path, where the server gave one
}

func openS3Tables(ctx context.Context, name string, props map[string]string) (catalog.Catalog, error) {
	defaults := properties{"rest.sigv4-enabled": "true", "rest.signing-name": "s3tables"}
	// The warehouse is arn:aws:s3tables:REGION:ACCOUNT:bucket/NAME.
	if arn := strings.Split(props["warehouse"], ":"); len(arn) == 6 && arn[1] == "aws" {
		defaults["uri"] = "https://s3tables." + arn[3] + ".amazonaws.com/iceberg"
		defaults["rest.signing-region"], defaults["client.region"] = arn[3], arn[3]
	}
	return openREST(ctx, name, overlay(defaults, props))
}

func openREST(ctx context.Context, _ string, props map[string]string) (catalog.Catalog, error) {
	if uri, err := url.Parse(props["uri"]); err != nil || uri.Host == "" || !strings.HasPrefix(uri.Scheme, "http") {
		return nil, errors.New("set its uri to the server's address, such as https://host/api/catalog")
	}
	config, err := restTLS(props)
	if err != nil {
		return nil, err
	}
	client := networkOf(props, "rest").client(config)
	auth, err := newRESTAuth(ctx, props, client)
	if err != nil {
		return nil, err
	}
	c := &restCatalog{client: client, auth: auth, props: props, root: apiRoot(props["uri"])}
	if err := c.configure(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", storage.MaskURI(props["uri"]), err)
	}
	return c, nil
}

func apiRoot(uri string) string { return strings.TrimRight(uri, "/") + "/v1/" }

// configure puts the server's defaults under our properties, and its overrides over them.
func (c *restCatalog) configure(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.props.seconds("rest.request-timeout", 20*time.Second), errors.New("the server does not answer"))
	defer cancel()
	path := "config"
	if warehouse := c.props["warehouse"]; warehouse != "" {
		path += "?warehouse=" + url.QueryEscape(warehouse)
	}
	var config struct {
		Defaults, Overrides properties
		Endpoints           []string
	}
	if err := c.call(ctx, http.MethodGet, path, nil, &config); status(err) == http.StatusNotFound {
		return fmt.Errorf("%w; check the warehouse, and that the uri is the part before /v1", err)
	} else if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	c.props, c.endpoints = overlay(overlay(config.Defaults, c.props), config.Overrides), config.Endpoints
	c.auth.props = c.props
	if c.root = apiRoot(c.props["uri"]); c.props["prefix"] != "" {
		c.root += strings.Trim(c.props["prefix"], "/") + "/"
	}
	c.store = newStore(access{props: c.props, catalog: c})
	s3Tables := c.props["rest.signing-name"] == "s3tables" || strings.Contains(c.props["warehouse"], ":s3tablescatalog/")
	nessie, unity := c.props.is("nessie.is-nessie-catalog"), strings.Contains(c.props["uri"], "/unity-catalog/")
	glue := c.props["rest.signing-name"] == "glue"
	c.needsTableLocation = glue && !s3Tables
	c.noTags.Store(nessie || unity)
	c.limits = lake.CatalogLimits{
		NoHistory:           nessie,
		NoDelete:            nessie || unity || s3Tables,
		NoPositionDeletes:   unity,
		NoTransforms:        unity,
		NoTransactions:      s3Tables || glue || !c.serves("POST /v1/{prefix}/transactions/commit"),
		PlainNames:          s3Tables || glue,
		LowerCaseColumns:    s3Tables,
		NoLeadingUnderscore: s3Tables,
	}
	return nil
}

// serves reports whether the server supports an endpoint. A server that lists none is assumed to support it.
func (c *restCatalog) serves(endpoint string) bool {
	return len(c.endpoints) == 0 || slices.Contains(c.endpoints, endpoint)
}

func (c *restCatalog) CatalogType() catalog.Type { return catalog.REST }

func (c *restCatalog) Limits() lake.CatalogLimits {
	limits := c.limits
	limits.NoTags = c.noTags.Load()
	return limits
}

func (c *restCatalog) Close() error {
	c.client.CloseIdleConnections()
	return nil
}

// call makes a request that does no harm if it is repeated.
func (c *restCatalog) call(ctx context.Context, method, path string, in, out any) error {
	_, err := c.exchange(ctx, nil, request{method: method, url: c.root + path}, in, out)
	return err
}

// errUnconfirmed means that a change got a success status other than the protocol's, as a gateway might send.
var errUnconfirmed = fmt.Errorf("%w: the answer is not that of an Iceberg REST catalog", lake.ErrUnknownOutcome)

// change makes a request that must not be applied twice. If it fails, the error says whether it may have been
// applied. If no response body is expected, only status 204 confirms it.
func (c *restCatalog) change(ctx context.Context, ident table.Identifier, method, path string, in, out any) error {
	answered, err := c.exchange(ctx, ident, request{method: method, url: c.root + path, once: true}, in, out)
	switch code := status(err); {
	case err == nil && out == nil && answered != http.StatusNoContent:
		return errUnconfirmed
	case code == http.StatusServiceUnavailable:
		return fmt.Errorf("%w: %w", lake.ErrUnavailable, err)
	case has[unansweredError](err), code == http.StatusRequestTimeout, code >= 500 && code != http.StatusNotImplemented:
		return fmt.Errorf("%w: %w", lake.ErrUnknownOutcome, err)
	}
	return err
}

// exchange sends a request, with the table's own token if one is named and has one. It returns the status.
func (c *restCatalog) exchange(ctx context.Context, ident table.Identifier, req request, in, out any) (_ int, err error) {
	header := http.Header{"Content-Type": {"application/json"}, "X-Iceberg-Access-Delegation": {"vended-credentials"}}
	maps.Copy(header, req.header)
	req.header = header
	if in != nil {
		if req.body, err = json.Marshal(in); err != nil {
			return 0, err
		}
	}
	resp, err := api{c.client, func(r *http.Request, body []byte, renew bool) error {
		if renew && c.tableToken(ident) != "" {
			_, _ = c.load(ctx, ident) // brings a new token, or else the request is refused again
		}
		return c.auth.authorize(r, body, renew, c.tableToken(ident))
	}}.send(ctx, req)
	if err == nil && unknownOperation(resp.body) {
		err = &statusError{status: http.StatusNotImplemented, Message: "UnknownOperationException"}
	} else if err == nil && out != nil {
		if err = json.Unmarshal(resp.body, out); err != nil {
			err = unansweredError{fmt.Errorf("the answer is not that of an Iceberg REST catalog: %w", err)}
		}
	}
	if err != nil {
		return 0, storage.Redact(err, overlay(c.props, properties{"current-token": c.auth.current(), "table-token": c.tableToken(ident)}))
	}
	return resp.status, nil
}

// unknownOperation recognises the 200 response that AWS sends for a path that it does not serve.
func unknownOperation(body []byte) bool {
	return len(body) < 512 && bytes.Contains(body, []byte("UnknownOperationException"))
}

func (c *restCatalog) tableToken(ident table.Identifier) string {
	if ident == nil {
		return ""
	}
	stored, _ := c.tableTokens.Load(c.tablePath(ident))
	token, _ := stored.(string)
	return token
}

func status(err error) int {
	refusal, _ := errors.AsType[*statusError](err)
	return value(refusal).status
}

// meaning translates an HTTP status into the error that it stands for in one request.
func meaning(err error, code int, name table.Identifier, sense error) error {
	if status(err) == code {
		return fmt.Errorf("%s: %w", strings.Join(name, "."), sense)
	}
	return err
}

func (c *restCatalog) joinLevels(namespace table.Identifier) string {
	separator, _ := url.PathUnescape(cmp.Or(c.props["namespace-separator"], "%1F"))
	return strings.Join(namespace, separator)
}

// escape also escapes "+", which Java's servers read as a space.
func escape(segment string) string { return strings.ReplaceAll(url.QueryEscape(segment), "+", "%20") }

func (c *restCatalog) namespacePath(namespace table.Identifier) string {
	return "namespaces/" + escape(c.joinLevels(namespace))
}

func (c *restCatalog) tablesPath(ident table.Identifier) string {
	return c.namespacePath(catalog.NamespaceFromIdent(ident)) + "/tables"
}

func (c *restCatalog) tablePath(ident table.Identifier) string {
	return c.tablesPath(ident) + "/" + escape(catalog.TableNameFromIdent(ident))
}
