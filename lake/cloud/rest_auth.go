package cloud

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// restAuth puts a REST catalog's headers, token and signature on each request.
type restAuth struct {
	props properties
	aws   *aws.Config // set for SigV4
	fetch func(context.Context) (*oauth2.Token, error)

	mu    sync.Mutex
	token *oauth2.Token
}

func newRESTAuth(ctx context.Context, props properties, client *http.Client) (*restAuth, error) {
	a, kind := &restAuth{props: props}, strings.ToLower(props["auth.type"])
	// YAML files spell these with "_", and the environment turns that into "-".
	setting := func(name string) string {
		return props.first("auth."+kind+"."+name, "auth."+kind+"."+strings.ReplaceAll(name, "_", "-"))
	}
	switch kind {
	case "":
		if props["token"] != "" {
			a.token = &oauth2.Token{AccessToken: props["token"]}
		}
		if credential := props["credential"]; credential != "" {
			form := map[string]string{"client_secret": credential, "scope": cmp.Or(props["scope"], "catalog"), "audience": props["audience"], "resource": props["resource"]}
			if id, secret, ok := strings.Cut(credential, ":"); ok {
				form["client_id"], form["client_secret"] = id, secret
			}
			a.fetch = a.clientCredentials(client, cmp.Or(props["oauth2-server-uri"], apiRoot(props["uri"])+"oauth/tokens"), form, nil)
		}
	case "noop":
	case "basic":
		a.token = basicToken(setting("username"), setting("password"))
	case "oauth2":
		a.fetch = a.clientCredentials(client, setting("token_url"), map[string]string{"scope": setting("scope")}, basicToken(setting("client_id"), setting("client_secret")))
	case "google":
		a.fetch = googleTokens(setting("credentials_path"), cmp.Or(setting("scopes"), "https://www.googleapis.com/auth/cloud-platform"))
	case "entra":
		a.fetch = entraTokens(cmp.Or(setting("scopes"), "https://storage.azure.com/.default"))
	default:
		return nil, fmt.Errorf("auth.type %q is not supported: use noop, basic, oauth2, google or entra", kind)
	}
	if props.is("rest.sigv4-enabled") {
		cfg, err := awsConfig(ctx, props, "rest")
		if err != nil {
			return nil, err
		}
		if cfg.Region = cmp.Or(props["rest.signing-region"], cfg.Region); cfg.Region == "" {
			return nil, errors.New("no AWS region to sign for: set rest.signing-region")
		}
		a.aws = &cfg
	}
	return a, nil
}

func basicToken(user, password string) *oauth2.Token {
	return &oauth2.Token{TokenType: "Basic", AccessToken: base64.StdEncoding.EncodeToString([]byte(user + ":" + password))}
}

// setHeaders takes an empty value to mean that the header is not to be sent.
func (a *restAuth) setHeaders(r *http.Request) {
	for key, value := range a.props {
		if name, ok := strings.CutPrefix(key, "header."); ok && value == "" {
			r.Header.Del(name)
		} else if ok {
			r.Header.Set(name, value)
		}
	}
}

// clientCredentials gets OAuth2 tokens, with the catalog's headers and retries.
func (a *restAuth) clientCredentials(client *http.Client, tokenURL string, fields map[string]string, basic *oauth2.Token) func(context.Context) (*oauth2.Token, error) {
	form := url.Values{"grant_type": {"client_credentials"}}
	for name, value := range fields {
		if value != "" {
			form.Set(name, value)
		}
	}
	server := api{client, func(r *http.Request, _ []byte, _ bool) error {
		a.setHeaders(r)
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if basic != nil {
			basic.SetAuthHeader(r)
		}
		return nil
	}}
	return func(ctx context.Context) (*oauth2.Token, error) {
		resp, err := server.send(ctx, request{method: http.MethodPost, url: tokenURL, body: []byte(form.Encode())})
		var answer struct {
			Token       string      `json:"access_token"`
			Seconds     json.Number `json:"expires_in"`
			Error       string      `json:"error"`
			Description string      `json:"error_description"`
		}
		_ = json.Unmarshal(resp.body, &answer)
		if answer.Error != "" {
			return nil, fmt.Errorf("%s: %s; check the credential and the scope", answer.Error, answer.Description)
		} else if answer.Token == "" {
			return nil, cmp.Or(err, errors.New("the answer holds no access_token"))
		}
		token := &oauth2.Token{AccessToken: answer.Token}
		if seconds, err := answer.Seconds.Int64(); err == nil {
			token.Expiry = time.Now().Add(time.Duration(seconds) * time.Second)
		}
		return token, nil
	}
}

func googleTokens(keyFile, scopes string) func(context.Context) (*oauth2.Token, error) {
	return func(ctx context.Context) (*oauth2.Token, error) {
		if keyFile == "" {
			tokens, err := google.DefaultTokenSource(ctx, strings.Split(scopes, ",")...)
			if err != nil {
				return nil, err
			}
			return tokens.Token()
		}
		key, err := os.ReadFile(keyFile)
		if err != nil {
			return nil, err
		}
		account, err := google.JWTConfigFromJSON(key, strings.Split(scopes, ",")...)
		if err != nil {
			return nil, err
		}
		return account.TokenSource(ctx).Token()
	}
}

func entraTokens(scopes string) func(context.Context) (*oauth2.Token, error) {
	return func(ctx context.Context) (*oauth2.Token, error) {
		credential, err := azidentity.NewDefaultAzureCredential(nil)
		if err != nil {
			return nil, err
		}
		token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: strings.Split(scopes, ",")})
		return &oauth2.Token{AccessToken: token.Token, Expiry: token.ExpiresOn}, err
	}
}

func (a *restAuth) current() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return value(a.token).AccessToken
}

func (a *restAuth) setToken(r *http.Request, renew bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.fetch != nil && (renew || !a.token.Valid()) {
		token, err := a.fetch(r.Context())
		if err != nil {
			// Not wrapped, so that the token server's status is not mistaken for the catalog's.
			return errors.New("get a token: " + err.Error())
		}
		a.token = token
	}
	if a.token != nil {
		a.token.SetAuthHeader(r)
	}
	return nil
}

// authorize uses a table's token, if it is given one, in place of the catalog's.
func (a *restAuth) authorize(r *http.Request, body []byte, renew bool, tableToken string) error {
	a.setHeaders(r)
	if tableToken != "" {
		r.Header.Set("Authorization", "Bearer "+tableToken)
	} else if err := a.setToken(r, renew); err != nil {
		return err
	}
	if a.aws == nil {
		return nil
	}
	keys, err := a.aws.Credentials.Retrieve(r.Context())
	if err != nil {
		return fmt.Errorf("find AWS credentials: %w", err)
	}
	if token := r.Header.Get("Authorization"); token != "" {
		r.Header.Set("Original-Authorization", token)
	}
	sum := sha256.Sum256(body)
	hash := hex.EncodeToString(sum[:])
	r.Header.Set("X-Amz-Content-Sha256", hash)
	return v4.NewSigner().SignHTTP(r.Context(), keys, r, hash, cmp.Or(a.props["rest.signing-name"], "execute-api"), a.aws.Region, time.Now())
}

func restTLS(props properties) (*tls.Config, error) {
	config := &tls.Config{}
	if path := cmp.Or(props["ssl.cabundle"], os.Getenv("REQUESTS_CA_BUNDLE")); path != "" {
		bundle, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("ssl.cabundle: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("ssl.cabundle: %s holds no PEM certificate", path)
		}
	}
	if path := props["ssl.client.cert"]; path != "" {
		certificate, err := tls.LoadX509KeyPair(path, cmp.Or(props["ssl.client.key"], path))
		if err != nil {
			return nil, fmt.Errorf("ssl.client.cert: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
