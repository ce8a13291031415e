// Package cloud adds the networked catalogs and stores to package lake. Import it for its effect:
//
//	import _ "github.com/firn/firn/lake/cloud"
//
// The catalogs are PostgreSQL, REST (also as "s3tables"), Glue, DynamoDB and Hive. The stores
// are S3, Google Cloud Storage and Azure. All take PyIceberg's property names.
package cloud

import (
	"strconv"
	"strings"
	"time"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

func init() {
	lake.RegisterCatalog("postgresql", openPostgreSQL)
	lake.RegisterCatalog("rest", openREST)
	lake.RegisterCatalog("s3tables", openS3Tables)
	lake.RegisterCatalog("glue", openGlue)
	lake.RegisterCatalog("dynamodb", openDynamoDB)
	lake.RegisterCatalog("hive", openHive)
	for scheme := range bucketOpeners {
		storage.Register(scheme, openStore)
	}
}

type properties map[string]string

// first returns the value of the first key that has one.
func (p properties) first(keys ...string) string {
	for _, key := range keys {
		if p[key] != "" {
			return p[key]
		}
	}
	return ""
}

// is reads a flag, in any of the spellings that PyIceberg takes.
func (p properties) is(key string) bool {
	switch strings.ToLower(p[key]) {
	case "true", "t", "yes", "y", "on", "1":
		return true
	}
	return false
}

func (p properties) seconds(key string, otherwise time.Duration) time.Duration {
	if seconds, err := strconv.ParseFloat(p[key], 64); err == nil && seconds > 0 {
		return time.Duration(seconds * float64(time.Second))
	}
	return otherwise
}
