package cloud

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

type azureBucket struct{ client *container.Client }

// openAzure takes "container@account.dfs.core.windows.net", or a bare container with adls.account-name.
func openAzure(_ context.Context, a access, _, authority string) (bucket, error) {
	name, host, _ := strings.Cut(authority, "@")
	client, err := azureClient(a.props, name, host)
	return azureBucket{client}, err
}

// withAzureEnvironment reads the variables that PyIceberg's Azure driver does, unless a property gives a credential.
func withAzureEnvironment(props properties) properties {
	for key := range props {
		for _, credential := range []string{"sas-token", "connection-string", "account-key", "token", "client-secret", "anon"} {
			if strings.HasPrefix(key, "adls."+credential) {
				return props
			}
		}
	}
	found := properties{}
	for _, name := range []string{"connection-string", "account-name", "account-key", "sas-token", "tenant-id", "client-id", "client-secret"} {
		found["adls."+name] = os.Getenv("AZURE_STORAGE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
	}
	return overlay(found, props)
}

func azureClient(props properties, name, host string) (*container.Client, error) {
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: networkOf(props, "adls").client(nil),
		Retry:     policy.RetryOptions{MaxRetries: maxAttempts - 1, RetryDelay: 100 * time.Millisecond, MaxRetryDelay: 30 * time.Second},
	}}
	account, domain, _ := strings.Cut(host, ".")
	account = cmp.Or(account, props["adls.account-name"])
	sas := props.first("adls.sas-token."+host, "adls.sas-token."+account, "adls.sas-token")
	if connection := props["adls.connection-string"]; connection != "" && sas == "" {
		return container.NewClientFromConnectionString(connection, name, options)
	}
	if account == "" {
		return nil, errors.New("no storage account: write the location as abfss://container@account.dfs.core.windows.net/path, or set adls.account-name")
	}
	address := azureService(props, account, domain) + "/" + url.PathEscape(name)
	var credential azcore.TokenCredential
	var err error
	switch {
	case sas != "":
		return container.NewClientWithNoCredential(address+"?"+strings.TrimPrefix(sas, "?"), options)
	case props.is("adls.anon"):
		return container.NewClientWithNoCredential(address, options)
	case props["adls.account-key"] != "":
		key, err := container.NewSharedKeyCredential(account, props["adls.account-key"])
		if err != nil {
			return nil, fmt.Errorf("adls.account-key: %w", err)
		}
		return container.NewClientWithSharedKeyCredential(address, key, options)
	case props["adls.token"] != "":
		credential = azureToken(props["adls.token"])
	case props["adls.client-secret"] != "":
		credential, err = azidentity.NewClientSecretCredential(props["adls.tenant-id"], props["adls.client-id"], props["adls.client-secret"], nil)
	default:
		credential, err = azidentity.NewDefaultAzureCredential(nil)
	}
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, credential, options)
}

// azureService is the URL of an account's blob service.
func azureService(props properties, account, domain string) string {
	scheme := cmp.Or(props["adls.blob-storage-scheme"], "https") + "://"
	switch authority := props["adls.blob-storage-authority"]; {
	case props["adls.account-host"] != "":
		return scheme + props["adls.account-host"]
	case strings.HasPrefix(authority, "."):
		return scheme + account + authority
	case authority != "": // an emulator
		return scheme + authority + "/" + account
	}
	return scheme + account + "." + strings.Replace(cmp.Or(domain, "blob.core.windows.net"), "dfs.", "blob.", 1)
}

type azureToken string

func (t azureToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(t), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func azureError(err error) error {
	switch {
	case bloberror.HasCode(err, bloberror.BlobNotFound):
		return fs.ErrNotExist
	case bloberror.HasCode(err, bloberror.InvalidRange):
		return errEmptyRange
	case bloberror.HasCode(err, bloberror.ConditionNotMet, bloberror.BlobAlreadyExists):
		return lake.ErrConflict
	}
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return &statusError{status: refusal.StatusCode, Message: refusal.ErrorCode}
	}
	return conciseNetworkError(err)
}

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// get returns the first bytes when asked for the last ones, because Azure has no suffix ranges.
func (b azureBucket) get(ctx context.Context, key string, offset, length int64) (piece, error) {
	options := &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: max(offset, 0), Count: length}}
	out, err := b.client.NewBlobClient(key).DownloadStream(ctx, options)
	if err != nil {
		return piece{}, azureError(err)
	}
	data, err := readBody(out.Body, value(out.ContentLength))
	return newPiece(data, value(out.ContentRange), string(value(out.ETag)), value(out.LastModified)), err
}

func (b azureBucket) put(ctx context.Context, key string, data []byte, version *string) error {
	conditions := &blob.ModifiedAccessConditions{IfMatch: (*azcore.ETag)(version)}
	if version != nil && *version == "" {
		conditions = &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	}
	_, err := b.client.NewBlockBlobClient(key).Upload(ctx, streaming.NopCloser(bytes.NewReader(data)), &blockblob.UploadOptions{
		HTTPHeaders:      &blob.HTTPHeaders{BlobContentType: new(contentType(key))},
		AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: conditions},
	})
	return azureError(err)
}

func (b azureBucket) remove(ctx context.Context, key string) error {
	_, err := b.client.NewBlobClient(key).Delete(ctx, nil)
	return azureError(err)
}

func (b azureBucket) list(ctx context.Context, prefix string, visit func(storage.Object) error) error {
	pages := b.client.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: &prefix, Include: container.ListBlobsInclude{Metadata: true}})
	for pages.More() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return azureError(err)
		}
		for _, item := range page.Segment.BlobItems {
			if value(item.Metadata["hdi_isfolder"]) == "true" {
				continue
			}
			object := storage.Object{Location: value(item.Name), Size: value(item.Properties.ContentLength), Modified: value(item.Properties.LastModified)}
			if err := visit(object); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b azureBucket) startUpload(_ context.Context, key string) (upload, error) {
	return upload{key: key, id: rand.Text()}, nil
}

func (b azureBucket) putPart(ctx context.Context, u upload, p part) (string, error) {
	block := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s-%05d", u.id, p.number))
	_, err := b.client.NewBlockBlobClient(u.key).StageBlock(ctx, block, streaming.NopCloser(bytes.NewReader(p.data)), nil)
	return block, azureError(err)
}

func (b azureBucket) finishUpload(ctx context.Context, u upload, blocks []string) error {
	options := &blockblob.CommitBlockListOptions{HTTPHeaders: &blob.HTTPHeaders{BlobContentType: new(contentType(u.key))}}
	_, err := b.client.NewBlockBlobClient(u.key).CommitBlockList(ctx, blocks, options)
	return azureError(err)
}

// abortUpload has nothing to do: uncommitted blocks are never listed, and Azure drops them after a week.
func (b azureBucket) abortUpload(context.Context, upload) error { return nil }
