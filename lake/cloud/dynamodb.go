package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/google/uuid"

	"github.com/firn/firn/internal/iceberg/lake"
)

// The layout that PyIceberg and Java share: an item for each table and each namespace.
const (
	namespaceMarker = "NAMESPACE"
	namespaceIndex  = "namespace-identifier"
	propertyPrefix  = "p."
)

type item = map[string]types.AttributeValue

type dynamoPointers struct {
	client *dynamodb.Client
	table  *string
}

func openDynamoDB(ctx context.Context, _ string, props map[string]string) (catalog.Catalog, error) {
	cfg, err := awsCatalogConfig(ctx, props, "dynamodb")
	if err != nil {
		return nil, err
	}
	table := cmp.Or(properties(props).first("table-name", "dynamodb.table-name"), "iceberg")
	return lake.NewPointerCatalog(catalog.DynamoDB, dynamoPointers{dynamodb.NewFromConfig(cfg), &table}, props), nil
}

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func textOf(attribute types.AttributeValue) string {
	s, _ := attribute.(*types.AttributeValueMemberS)
	return value(s).Value
}

func timestamp() types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(time.Now().UnixMilli(), 10)}
}

func itemKey(identifier, namespace string) item {
	return item{"identifier": text(identifier), "namespace": text(namespace)}
}

func newItem(key item, props map[string]string) item {
	created := item{"v": text(uuid.NewString()), "created_at": timestamp(), "updated_at": timestamp()}
	maps.Copy(created, key)
	for name, value := range props {
		created[propertyPrefix+name] = text(value)
	}
	return created
}

// get returns nil for an item that is absent, as all are before the first write makes the DynamoDB table.
func (d dynamoPointers) get(ctx context.Context, key item) (item, error) {
	out, err := d.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: d.table, Key: key, ConsistentRead: new(true)})
	if has[*types.ResourceNotFoundException](err) {
		return nil, nil
	}
	return value(out).Item, awsError(err)
}

// query returns one attribute of the items that have a value in another.
func (d dynamoPointers) query(ctx context.Context, index *string, wanted, where, equals string) (values []string, err error) {
	pages := dynamodb.NewQueryPaginator(d.client, &dynamodb.QueryInput{
		TableName: d.table, IndexName: index, ConsistentRead: new(index == nil), KeyConditionExpression: new("#key = :value"),
		ExpressionAttributeNames: map[string]string{"#key": where}, ExpressionAttributeValues: item{":value": text(equals)},
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if has[*types.ResourceNotFoundException](err) {
			return nil, nil
		} else if err != nil {
			return nil, awsError(err)
		}
		for _, found := range page.Items {
			values = append(values, textOf(found[wanted]))
		}
	}
	return values, nil
}

func (d dynamoPointers) Get(ctx context.Context, namespace, name string) (string, error) {
	found, err := d.get(ctx, itemKey(namespace+"."+name, namespace))
	if err == nil && len(found) == 0 {
		err = catalog.ErrNoSuchTable
	}
	return textOf(found[propertyPrefix+pointerKey]), err
}

func (d dynamoPointers) Tables(ctx context.Context, namespace string) (names []string, err error) {
	identifiers, err := d.query(ctx, new(namespaceIndex), "identifier", "namespace", namespace)
	for _, identifier := range identifiers {
		if name, ok := strings.CutPrefix(identifier, namespace+"."); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func (d dynamoPointers) Namespaces(ctx context.Context) ([]string, error) {
	return d.query(ctx, nil, "namespace", "identifier", namespaceMarker)
}

func (d dynamoPointers) Properties(ctx context.Context, namespace string) (map[string]string, error) {
	found, err := d.get(ctx, itemKey(namespaceMarker, namespace))
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("%s: %w", namespace, catalog.ErrNoSuchNamespace)
	}
	props := map[string]string{}
	for attribute, value := range found {
		if key, ok := strings.CutPrefix(attribute, propertyPrefix); ok {
			props[key] = textOf(value)
		}
	}
	return props, err
}

func (d dynamoPointers) SetProperties(ctx context.Context, namespace string, props map[string]string) error {
	key := itemKey(namespaceMarker, namespace)
	if props == nil {
		_, err := d.client.DeleteItem(ctx, &dynamodb.DeleteItemInput{TableName: d.table, Key: key})
		return awsError(err)
	}
	put := &dynamodb.PutItemInput{TableName: d.table, Item: newItem(key, props)}
	_, err := d.client.PutItem(ctx, put)
	if has[*types.ResourceNotFoundException](err) {
		if err = d.createTable(ctx); err == nil {
			_, err = d.client.PutItem(ctx, put)
		}
	}
	return awsError(err)
}

func (d dynamoPointers) createTable(ctx context.Context) error {
	keys := func(hash, sort string) []types.KeySchemaElement {
		return []types.KeySchemaElement{{AttributeName: &hash, KeyType: types.KeyTypeHash}, {AttributeName: &sort, KeyType: types.KeyTypeRange}}
	}
	_, err := d.client.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName: d.table, BillingMode: types.BillingModePayPerRequest, KeySchema: keys("identifier", "namespace"),
		AttributeDefinitions: []types.AttributeDefinition{
			{AttributeName: new("identifier"), AttributeType: types.ScalarAttributeTypeS},
			{AttributeName: new("namespace"), AttributeType: types.ScalarAttributeTypeS},
		},
		GlobalSecondaryIndexes: []types.GlobalSecondaryIndex{{
			IndexName: new(namespaceIndex), KeySchema: keys("namespace", "identifier"),
			Projection: &types.Projection{ProjectionType: types.ProjectionTypeKeysOnly},
		}},
	})
	if err != nil && !has[*types.ResourceInUseException](err) { // else a peer is creating it
		return err
	}
	waiter := dynamodb.NewTableExistsWaiter(d.client, func(o *dynamodb.TableExistsWaiterOptions) {
		o.MinDelay, o.MaxDelay = time.Second, longestWait
	})
	return waiter.Wait(ctx, &dynamodb.DescribeTableInput{TableName: d.table}, 2*time.Minute)
}

func (d dynamoPointers) Swap(ctx context.Context, swaps []lake.Swap) error {
	input := &dynamodb.TransactWriteItemsInput{}
	for _, swap := range swaps {
		input.TransactItems = append(input.TransactItems, d.write(swap))
	}
	for attempt := 1; ; attempt++ {
		_, err := d.client.TransactWriteItems(ctx, input, func(o *dynamodb.Options) { o.Retryer = commitRetryer() })
		cancelled, ok := errors.AsType[*types.TransactionCanceledException](err)
		if !ok {
			return awsCommitError(err)
		}
		slowDown := false
		for _, reason := range cancelled.CancellationReasons {
			switch value(reason.Code) {
			case "ConditionalCheckFailed", "TransactionConflict":
				return lake.ErrConflict
			case "ThrottlingError", "ProvisionedThroughputExceeded":
				slowDown = true
			}
		}
		if !slowDown || attempt == maxAttempts {
			return awsError(err)
		}
		time.Sleep(backoff(attempt))
	}
}

func (d dynamoPointers) write(swap lake.Swap) types.TransactWriteItem {
	key := itemKey(swap.Namespace+"."+swap.Name, swap.Namespace)
	unchanged, names := new("#pointer = :from"), map[string]string{"#pointer": propertyPrefix + pointerKey}
	switch {
	case swap.From == "":
		return types.TransactWriteItem{Put: &types.Put{
			TableName: d.table, Item: newItem(key, pointerParameters(nil, swap)), ConditionExpression: new("attribute_not_exists(identifier)"),
		}}
	case swap.To == "":
		return types.TransactWriteItem{Delete: &types.Delete{
			TableName: d.table, Key: key, ConditionExpression: unchanged,
			ExpressionAttributeNames: names, ExpressionAttributeValues: item{":from": text(swap.From)},
		}}
	}
	names["#previous"] = propertyPrefix + previousPointerKey
	return types.TransactWriteItem{Update: &types.Update{
		TableName: d.table, Key: key, ConditionExpression: unchanged, ExpressionAttributeNames: names,
		// Java guards its commits by v, so it must change too.
		UpdateExpression:          new("SET #pointer = :to, #previous = :from, v = :v, updated_at = :now"),
		ExpressionAttributeValues: item{":from": text(swap.From), ":to": text(swap.To), ":v": text(uuid.NewString()), ":now": timestamp()},
	}}
}

func (dynamoPointers) Close() error { return nil }
