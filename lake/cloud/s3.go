package cloud

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

type s3Bucket struct {
	client     *s3.Client
	name       *string
	region     atomic.Pointer[string]
	encryption s3Encryption
	// needsMD5 is set once the bucket has asked for Content-MD5, as one with Object Lock does.
	needsMD5 atomic.Bool
}

func openS3(ctx context.Context, a access, _, name string) (bucket, error) {
	props := a.props
	proxy, err := url.Parse(props["s3.proxy-uri"])
	if err != nil {
		return nil, errors.New("s3.proxy-uri is not a URL")
	}
	cfg, err := awsConfig(ctx, props, "s3", func(transport *http.Transport) {
		transport.DisableCompression = true
		if proxy.Host != "" {
			transport.Proxy = http.ProxyURL(proxy)
		}
	})
	if err != nil {
		return nil, err
	}
	b := &s3Bucket{name: &name}
	if b.encryption, err = encryptionOf(props); err != nil {
		return nil, err
	}
	b.region.Store(new(cmp.Or(cfg.Region, "us-east-1")))
	b.client = s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.BaseEndpoint = cmp.Or(optional(withScheme(props["s3.endpoint"])), o.BaseEndpoint)
		o.UsePathStyle = props.is("s3.path-style-access") || o.BaseEndpoint != nil && !props.is("s3.force-virtual-addressing")
		// Many S3-compatible servers refuse the SDK's checksum trailers.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1
		switch {
		case props.is("s3.anonymous"):
			o.Credentials = aws.AnonymousCredentials{}
		case a.catalog != nil && (props["s3.signer"] == "S3V4RestSigner" || props.is("s3.remote-signing-enabled") || a.signing != nil && props["s3.access-key-id"] == ""):
			o.Credentials = credentials.NewStaticCredentialsProvider("unused", "unused", "")
			o.HTTPSignerV4 = remoteSigner{a}
		}
		o.HTTPSignerV4 = portableSigner{o.HTTPSignerV4}
	})
	return b, nil
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func base64MD5(data []byte) string {
	sum := md5.Sum(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}

func (b *s3Bucket) contentMD5(data []byte) *string {
	if !b.needsMD5.Load() {
		return nil
	}
	return new(base64MD5(data))
}

// callS3 makes a request, and again if S3 says that the bucket is in another region or needs Content-MD5.
func callS3[In, Out any](ctx context.Context, b *s3Bucket, send func(context.Context, *In, ...func(*s3.Options)) (*Out, error), input func() *In) (*Out, error) {
	for moved := false; ; {
		region, hadMD5 := *b.region.Load(), b.needsMD5.Load()
		out, err := send(ctx, input(), func(o *s3.Options) { o.Region = region })
		if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && !moved {
			if actual := answer.Response.Header.Get("X-Amz-Bucket-Region"); actual != "" && actual != region {
				b.region.Store(&actual)
				moved = true
				continue
			}
		}
		if !hadMD5 && awsStatus(err) == http.StatusBadRequest && strings.Contains(strings.ToLower(err.Error()), "content-md5") {
			b.needsMD5.Store(true)
			continue
		}
		switch code := awsCode(err); {
		case err == nil:
			return out, nil
		case code == "NoSuchKey", code == "NotFound":
			return nil, fs.ErrNotExist
		case code == "InvalidRange":
			return nil, errEmptyRange
		case code == "PreconditionFailed", code == "ConditionalRequestConflict":
			return nil, lake.ErrConflict
		}
		return nil, awsError(err)
	}
}

func (b *s3Bucket) get(ctx context.Context, key string, offset, length int64) (piece, error) {
	out, err := callS3(ctx, b, b.client.GetObject, func() *s3.GetObjectInput {
		return &s3.GetObjectInput{
			Bucket: b.name, Key: &key, Range: optional(rangeHeader(offset, length)),
			SSECustomerAlgorithm: b.encryption.algorithm, SSECustomerKey: b.encryption.key, SSECustomerKeyMD5: b.encryption.keyMD5,
		}
	})
	if err != nil {
		return piece{}, err
	}
	data, err := readBody(out.Body, aws.ToInt64(out.ContentLength))
	return newPiece(data, aws.ToString(out.ContentRange), aws.ToString(out.ETag), aws.ToTime(out.LastModified)), err
}

func (b *s3Bucket) put(ctx context.Context, key string, data []byte, version *string) error {
	_, err := callS3(ctx, b, b.client.PutObject, func() *s3.PutObjectInput {
		input := &s3.PutObjectInput{
			Bucket: b.name, Key: &key, Body: bytes.NewReader(data), ContentType: new(contentType(key)), ContentMD5: b.contentMD5(data),
			ServerSideEncryption: b.encryption.kind, SSEKMSKeyId: b.encryption.kmsKey,
			SSECustomerAlgorithm: b.encryption.algorithm, SSECustomerKey: b.encryption.key, SSECustomerKeyMD5: b.encryption.keyMD5,
		}
		if input.IfMatch = version; version != nil && *version == "" {
			input.IfMatch, input.IfNoneMatch = nil, new("*")
		}
		return input
	})
	if version != nil && errors.Is(err, fs.ErrNotExist) {
		return lake.ErrConflict
	}
	return err
}

func (b *s3Bucket) remove(ctx context.Context, key string) error {
	_, err := callS3(ctx, b, b.client.DeleteObject, func() *s3.DeleteObjectInput {
		return &s3.DeleteObjectInput{Bucket: b.name, Key: &key}
	})
	return err
}

func (b *s3Bucket) list(ctx context.Context, prefix string, visit func(storage.Object) error) error {
	for input := (&s3.ListObjectsV2Input{Bucket: b.name, Prefix: &prefix}); ; {
		page, err := callS3(ctx, b, b.client.ListObjectsV2, func() *s3.ListObjectsV2Input { return input })
		if err != nil {
			return err
		}
		for _, o := range page.Contents {
			if err := visit(storage.Object{Location: aws.ToString(o.Key), Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified)}); err != nil {
				return err
			}
		}
		if input.ContinuationToken = page.NextContinuationToken; aws.ToString(input.ContinuationToken) == "" {
			return nil
		}
	}
}

func (b *s3Bucket) startUpload(ctx context.Context, key string) (upload, error) {
	out, err := callS3(ctx, b, b.client.CreateMultipartUpload, func() *s3.CreateMultipartUploadInput {
		return &s3.CreateMultipartUploadInput{
			Bucket: b.name, Key: &key, ContentType: new(contentType(key)), ServerSideEncryption: b.encryption.kind, SSEKMSKeyId: b.encryption.kmsKey,
			SSECustomerAlgorithm: b.encryption.algorithm, SSECustomerKey: b.encryption.key, SSECustomerKeyMD5: b.encryption.keyMD5,
		}
	})
	if err != nil {
		return upload{}, err
	}
	return upload{key: key, id: aws.ToString(out.UploadId)}, nil
}

func (b *s3Bucket) putPart(ctx context.Context, u upload, p part) (string, error) {
	out, err := callS3(ctx, b, b.client.UploadPart, func() *s3.UploadPartInput {
		return &s3.UploadPartInput{
			Bucket: b.name, Key: &u.key, UploadId: &u.id, PartNumber: new(int32(p.number)), Body: bytes.NewReader(p.data), ContentMD5: b.contentMD5(p.data),
			SSECustomerAlgorithm: b.encryption.algorithm, SSECustomerKey: b.encryption.key, SSECustomerKeyMD5: b.encryption.keyMD5,
		}
	})
	if err != nil {
		return "", fmt.Errorf("part %d: %w", p.number, err)
	}
	return aws.ToString(out.ETag), nil
}

func (b *s3Bucket) finishUpload(ctx context.Context, u upload, receipts []string) error {
	parts := &types.CompletedMultipartUpload{}
	for i, etag := range receipts {
		parts.Parts = append(parts.Parts, types.CompletedPart{PartNumber: new(int32(i + 1)), ETag: &etag})
	}
	_, err := callS3(ctx, b, b.client.CompleteMultipartUpload, func() *s3.CompleteMultipartUploadInput {
		return &s3.CompleteMultipartUploadInput{Bucket: b.name, Key: &u.key, UploadId: &u.id, MultipartUpload: parts}
	})
	return err
}

func (b *s3Bucket) abortUpload(ctx context.Context, u upload) error {
	_, err := callS3(ctx, b, b.client.AbortMultipartUpload, func() *s3.AbortMultipartUploadInput {
		return &s3.AbortMultipartUploadInput{Bucket: b.name, Key: &u.key, UploadId: &u.id}
	})
	return err
}
