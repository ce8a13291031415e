package change_test

import (
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
)

func TestCredentialsAmongPropertiesAreNeverShown(t *testing.T) {
	const value = "counts"
	for key, secret := range map[string]bool{
		"s3.secret-access-key": true, "s3.session-token": true, "adls.sas-token.account": true, "gcs.oauth2.token": true, "jdbc.PASSWORD": true,
		"primary-key": false, "gcs.oauth2.token-expires-at": false, "tokenizer": false, "write.metadata.metrics.column.token": false,
	} {
		schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "token", Type: iceberg.PrimitiveTypes.String})
		contract, err := change.ContractOf(change.Shape{Schema: schema, Properties: map[string]string{key: value}})
		if err != nil {
			t.Fatal(err)
		}
		_, removal := change.Reverse(change.RemoveProperty{Key: key, Old: new(value)})
		_, replacement := change.Reverse(change.SetProperty{Key: key, Old: new(value)})
		masked := !strings.Contains(change.SetProperty{Key: key, Value: value}.String(), value)
		if got := [4]bool{contract.Properties[key] == nil, removal != nil, replacement != nil, masked}; got != [4]bool{secret, secret, secret, secret} {
			t.Errorf("%s: hidden from a contract, two downgrades and a step: got %v, want %v", key, got, secret)
		}
	}
}
