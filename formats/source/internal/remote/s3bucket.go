//go:build linux || darwin

package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"github.com/aws/smithy-go/logging"

	"modelfs/internal/once"
)

// emptyPayload is the SHA-256 of a request without a body.
const emptyPayload = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// A bucket is where its keys are, and how to sign for them. AWS's library finds the settings and the
// credentials, and signs; the requests are ours, so that they fail and resume like all others.
type bucket struct {
	base   *url.URL
	region string
	// credentials are nil for anonymous requests.
	credentials aws.CredentialsProvider
}

var (
	buckets    = memos[*bucket](256)
	bucketName = once.Regexp(`^\w[\w.-]{0,254}$`)
	regionName = once.Regexp(`^[a-z0-9-]+$`)
)

func openBucket(located string) (_ *bucket, key string, err error) {
	name, key, _ := strings.Cut(strings.TrimPrefix(located, "s3://"), "/")
	if !bucketName().MatchString(name) {
		return nil, "", errors.New("write s3://BUCKET/KEY")
	}
	key, err = cleanBelow(key)
	if err != nil {
		return nil, "", err
	}
	known := buckets(os.Getenv("AWS_ENDPOINT_URL") + " " + name)
	b, err := known.get(math.MaxInt64, func(*bucket) (*bucket, error) { return newBucket(name) })
	return b, key, err
}

func newBucket(name string) (*bucket, error) {
	settings, err := config.LoadDefaultConfig(context.Background(), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("the AWS settings: %s", scrub(err.Error()))
	}
	b := &bucket{region: cmp.Or(settings.Region, "us-east-1"), credentials: settings.Credentials}
	if _, err := b.retrieve(); err != nil {
		// The machine's own role is the last place to look, so there are none. The bucket may be public.
		if !aws.IsCredentialsProvider(b.credentials, (*ec2rolecreds.Provider)(nil)) {
			return nil, err
		}
		b.credentials = nil
	}
	if endpoint := endpointOf(settings); endpoint != "" {
		b.base, err = url.Parse(strings.TrimRight(endpoint, "/") + "/" + name)
		if err != nil || b.base.Host == "" || b.base.Scheme != "https" && b.base.Scheme != "http" {
			return nil, errors.New("the S3 endpoint is no web address; write AWS_ENDPOINT_URL as in https://HOST")
		}
		return b, nil
	}
	return b, b.findAtAmazon(name)
}

// endpointOf returns the endpoint for S3 alone, or else that for all services, or "".
func endpointOf(settings aws.Config) string {
	if os.Getenv("AWS_ENDPOINT_URL") != "" {
		return cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), aws.ToString(settings.BaseEndpoint))
	}
	for _, source := range settings.ConfigSources {
		if services, ok := source.(interface {
			GetServiceBaseEndpoint(ctx context.Context, service string) (string, bool, error)
		}); ok {
			if endpoint, found, _ := services.GetServiceBaseEndpoint(context.Background(), "S3"); found {
				return endpoint
			}
		}
	}
	return aws.ToString(settings.BaseEndpoint)
}

// findAtAmazon asks which region has the bucket, which is told even to those who may not read it.
func (b *bucket) findAtAmazon(name string) error {
	b.base = amazonURL(name, b.region)
	answer, err := retry(func() (*http.Response, error) {
		return client{timeout: defaultTimeout}.send(http.MethodHead, b.url(""), nil)
	})
	if err != nil {
		return err
	}
	discard(answer)
	if region := answer.Header.Get("X-Amz-Bucket-Region"); regionName().MatchString(region) {
		b.region, b.base = region, amazonURL(name, region)
	}
	return nil
}

func amazonURL(name, region string) *url.URL {
	host := "s3." + region + ".amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		host += ".cn"
	}
	if strings.ContainsAny(name, "._") || name != strings.ToLower(name) { // no host name that the certificate covers
		return &url.URL{Scheme: "https", Host: host, Path: "/" + name}
	}
	return &url.URL{Scheme: "https", Host: name + "." + host}
}

func (b *bucket) url(key string) *url.URL {
	u := *b.base
	if key != "" || u.Path == "" {
		u.Path += "/" + key
	}
	u.RawPath = httpbinding.EscapePath(u.Path, false) // as the signature spells it
	return &u
}

func (b *bucket) isSigned() bool { return b.credentials != nil }

func (b *bucket) retrieve() (aws.Credentials, error) {
	credentials, err := b.credentials.Retrieve(context.Background())
	if err != nil {
		// A credential_process that fails is quoted with its output, which may hold a key.
		cause, _, _ := strings.Cut(err.Error(), "process output")
		return aws.Credentials{}, fmt.Errorf("the AWS credentials: %s", scrub(cause))
	}
	return credentials, nil
}

func (b *bucket) client() client {
	c := client{timeout: defaultTimeout, origin: b.base}
	if !b.isSigned() {
		return c
	}
	c.authorize = func(request *http.Request) error {
		credentials, err := b.retrieve()
		if err != nil {
			return err
		}
		request.URL = new(*request.URL) // signing rewrites it
		request.Header.Set("X-Amz-Content-Sha256", emptyPayload)
		signer := v4.NewSigner(func(options *v4.SignerOptions) { options.DisableURIPathEscaping = true })
		return signer.SignHTTP(context.Background(), credentials, request, emptyPayload, "s3", b.region, time.Now())
	}
	return c
}
