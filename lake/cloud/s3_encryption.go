package cloud

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// s3Encryption is how S3 is to encrypt what it stores.
type s3Encryption struct {
	kind   types.ServerSideEncryption
	kmsKey *string
	// A customer-provided key must be sent with every request, including reads.
	algorithm, key, keyMD5 *string
}

// encryptionOf prefers Java's property names, which REST catalogs send, to PyIceberg's.
func encryptionOf(props properties) (s3Encryption, error) {
	key := props["s3.sse.key"]
	switch kind := strings.ToLower(props["s3.sse.type"]); kind {
	case "", "none":
		return s3Encryption{kind: types.ServerSideEncryption(props["s3.server-side-encryption"]), kmsKey: optional(props["s3.sse-kms-key-id"])}, nil
	case "s3":
		return s3Encryption{kind: types.ServerSideEncryptionAes256}, nil
	case "kms":
		return s3Encryption{kind: types.ServerSideEncryptionAwsKms, kmsKey: optional(key)}, nil
	case "dsse-kms":
		return s3Encryption{kind: types.ServerSideEncryptionAwsKmsDsse, kmsKey: optional(key)}, nil
	case "custom":
		raw, err := base64.StdEncoding.DecodeString(key)
		if err != nil || len(raw) != 32 {
			return s3Encryption{}, errors.New("with s3.sse.type custom, s3.sse.key must be a 256-bit key in base64")
		}
		return s3Encryption{algorithm: new("AES256"), key: &key, keyMD5: new(cmp.Or(props["s3.sse.md5"], base64MD5(raw)))}, nil
	default:
		return s3Encryption{}, fmt.Errorf("s3.sse.type %q is not supported: use none, s3, kms, dsse-kms or custom", kind)
	}
}
