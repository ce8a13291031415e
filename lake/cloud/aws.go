package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/firn/firn/internal/iceberg/lake"
)

// awsConfig reads a service's own properties ("s3.region"), then the shared ones ("client.region"),
// then whatever the AWS SDK finds.
func awsConfig(ctx context.Context, props properties, service string, tune ...func(*http.Transport)) (aws.Config, error) {
	setting := func(name string) string { return props.first(service+"."+name, "client."+name) }
	options := []func(*config.LoadOptions) error{
		config.WithRegion(setting("region")),
		config.WithSharedConfigProfile(setting("profile-name")),
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(networkOf(props, service).tune).WithTransportOptions(tune...)),
	}
	for _, prefix := range []string{"client", service} {
		if id := props[prefix+".access-key-id"]; id != "" {
			keys := credentials.NewStaticCredentialsProvider(id, setting("secret-access-key"), props[prefix+".session-token"])
			options = append(options, config.WithCredentialsProvider(keys))
		}
	}
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return cfg, err
	}
	if role := setting("role-arn"); role != "" {
		client := sts.NewFromConfig(cfg, func(o *sts.Options) { o.Region = cmp.Or(o.Region, "us-east-1") })
		cfg.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(client, role, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = setting("role-session-name")
		}))
	}
	cfg.Retryer = func() aws.Retryer {
		return awsRetryer(func(err error) aws.Ternary {
			switch {
			case throttled(err):
				return aws.TrueTernary
			case neverSent(err), stalled(err) && service != "s3":
				return aws.FalseTernary
			}
			return aws.UnknownTernary
		})
	}
	return cfg, nil
}

// awsCatalogConfig is for the services that cannot guess a region.
func awsCatalogConfig(ctx context.Context, props properties, service string) (aws.Config, error) {
	cfg, err := awsConfig(ctx, props, service)
	if err == nil && cfg.Region == "" {
		err = fmt.Errorf("no AWS region: set %s.region, client.region or AWS_REGION", service)
	}
	if endpoint := props[service+".endpoint"]; endpoint != "" {
		cfg.BaseEndpoint = new(withScheme(endpoint))
	}
	return cfg, err
}

func awsRetryer(retryable retry.IsErrorRetryableFunc) aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.RateLimiter = maxAttempts, ratelimit.None
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return backoff(attempt), nil })
		o.Retryables = append([]retry.IsErrorRetryable{retryable}, o.Retryables...)
	})
}

// commitRetryer retries a request only if the service is known to have rejected it.
func commitRetryer() aws.Retryer {
	return awsRetryer(func(err error) aws.Ternary { return aws.BoolTernary(throttled(err)) })
}

func throttled(err error) bool {
	_, ok := retry.DefaultThrottleErrorCodes[awsCode(err)]
	return ok || awsStatus(err) == http.StatusTooManyRequests
}

func awsCode(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

func awsStatus(err error) int {
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return answer.HTTPStatusCode()
	}
	return 0
}

// awsError drops the SDK's layers of request ids and operation names.
func awsError(err error) error {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		message := refusal.ErrorCode() + ": " + refusal.ErrorMessage()
		if refusal.ErrorCode() == refusal.ErrorMessage() { // the SDK's filler for an empty answer
			message = ""
		}
		return &statusError{status: awsStatus(err), Message: message}
	}
	return conciseNetworkError(err)
}

// awsCommitError classifies a failed commit by whether it may still have been applied.
func awsCommitError(err error) error {
	if err == nil {
		return nil
	}
	switch status := awsStatus(err); {
	case awsCode(err) == "OperationTimeoutException": // Glue sends it as a 400
	case neverSent(err), status >= 400 && status < 500 && status != http.StatusRequestTimeout:
		return awsError(err)
	case status == http.StatusServiceUnavailable:
		return fmt.Errorf("%w: %w", lake.ErrUnavailable, awsError(err))
	}
	return fmt.Errorf("%w: %w", lake.ErrUnknownOutcome, awsError(err))
}
