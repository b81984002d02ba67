package otlp

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// settings is what the SDK can't be left to read. After a mistake in an endpoint it would send to localhost, and it would
// log one in a header with the secret. It reads the rest itself, once they have been checked here.
type settings struct {
	grpc     bool
	endpoint *url.URL
	// tls is nil for an http endpoint.
	tls     *tls.Config
	sampler sdktrace.Sampler
}

// environment reads the variables. As the specification asks, an empty one is unset, and an unknown choice is ignored.
type environment struct {
	// ignored has what is wrong with values that tracing can do without.
	ignored []error
}

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// exporterVariable prefers the form for traces alone.
func exporterVariable(suffix string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_TRACES_" + suffix; variable(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + suffix
	}
	return name, variable(name)
}

func (e *environment) ignore(name, want string) {
	e.ignored = append(e.ignored, fmt.Errorf("%s must be %s, not %.80q", name, want, variable(name)))
}

// read returns nil if tracing is off, and an error if it has to be.
func (e *environment) read() (s *settings, err error) {
	if wanted, err := e.isWanted(); !wanted {
		return nil, err
	}
	s = &settings{grpc: e.isGRPC(), sampler: e.sampler()}
	if s.endpoint, err = endpoint(s.grpc); err != nil {
		return nil, err
	}
	if s.tls, err = tlsConfig(s.endpoint); err != nil {
		return nil, err
	}
	for _, check := range []func() error{checkHeaders, checkNumbers, e.checkResource} {
		if err := check(); err != nil {
			return nil, err
		}
	}
	if name, value := exporterVariable("COMPRESSION"); value != "" && value != "gzip" && value != "none" {
		e.ignore(name, "gzip or none")
	}
	return s, nil
}

// isWanted differs from the specification, by which a process with no variables at all sends to localhost.
func (e *environment) isWanted() (bool, error) {
	const disabled, exporters = "OTEL_SDK_DISABLED", "OTEL_TRACES_EXPORTER"
	switch strings.ToLower(variable(disabled)) {
	case "true":
		return false, nil
	case "", "false":
	default:
		e.ignore(disabled, "true or false")
	}
	if variable(exporters) == "" {
		_, address := exporterVariable("ENDPOINT")
		return address != "", nil
	}
	var otlp, unknown bool
	for name := range strings.SplitSeq(strings.ToLower(variable(exporters)), ",") {
		name = strings.TrimSpace(name)
		otlp, unknown = otlp || name == "otlp", unknown || name != "otlp" && name != "none"
	}
	if unknown && !otlp {
		return false, fmt.Errorf("%s must be otlp or none, not %.80q", exporters, variable(exporters))
	} else if unknown {
		e.ignore(exporters, "otlp alone")
	}
	return otlp, nil
}

func (e *environment) isGRPC() bool {
	name, protocol := exporterVariable("PROTOCOL")
	if protocol = strings.ToLower(protocol); protocol != "" && protocol != "grpc" && protocol != "http/protobuf" {
		e.ignore(name, "http/protobuf or grpc")
	}
	return protocol == "grpc"
}

func (e *environment) sampler() sdktrace.Sampler {
	const name = "OTEL_TRACES_SAMPLER"
	kind, followsParent := strings.CutPrefix(strings.ToLower(variable(name)), "parentbased_")
	root := sdktrace.AlwaysSample()
	switch kind {
	case "always_on":
	case "always_off":
		root = sdktrace.NeverSample()
	case "traceidratio":
		root = sdktrace.TraceIDRatioBased(e.ratio())
	default:
		if followsParent = true; variable(name) != "" {
			e.ignore(name, "always_on, always_off or traceidratio, with or without parentbased_ before it")
		}
	}
	if followsParent {
		return sdktrace.ParentBased(root)
	}
	return root
}

func (e *environment) ratio() float64 {
	const name = "OTEL_TRACES_SAMPLER_ARG"
	if ratio, err := strconv.ParseFloat(variable(name), 64); err == nil && ratio >= 0 && ratio <= 1 {
		return ratio
	} else if variable(name) != "" {
		e.ignore(name, "a number from 0 to 1")
	}
	return 1
}

// endpoint quotes nothing of a wrong URL, which may have a password.
func endpoint(grpc bool) (*url.URL, error) {
	name, text := exporterVariable("ENDPOINT")
	example := "http://localhost:4318"
	if grpc {
		example = "http://localhost:4317"
	}
	if text == "" {
		text = example
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, fmt.Errorf("%s must be an http or https URL, such as %s", name, example)
	case u.User != nil || u.RawQuery != "":
		return nil, fmt.Errorf("%s can have no user or query; put credentials in OTEL_EXPORTER_OTLP_HEADERS", name)
	case !strings.Contains(name, "TRACES"):
		u.Path = strings.TrimSuffix(u.Path, "/") + "/v1/traces"
	case u.Path == "":
		u.Path = "/"
	}
	return u, nil
}

var headerName, headerValue = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$"), regexp.MustCompile(`^[ -~]*$`)

func checkHeaders() error {
	name, list := exporterVariable("HEADERS")
	return checkPairs(name, list, func(key, value string) bool { return headerName.MatchString(key) && headerValue.MatchString(value) })
}

// checkPairs quotes nothing, since any part of a wrong list may be a secret.
func checkPairs(name, list string, isValid func(key, value string) bool) error {
	for i, pair := range strings.Split(list, ",") {
		key, encoded, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(encoded)
		if strings.TrimSpace(pair) != "" && (!found || err != nil || !isValid(strings.TrimSpace(key), strings.TrimSpace(value))) {
			return fmt.Errorf("%s must be NAME=VALUE,... with the values percent-encoded, and its item %d is not", name, i+1)
		}
	}
	return nil
}

func (e *environment) checkResource() error {
	const service, attributes = "OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES"
	for _, name := range []string{service, attributes} {
		// With any other text, no batch of spans could be encoded.
		isText := utf8.ValidString(variable(name))
		for item := range strings.SplitSeq(variable(name), ",") {
			decoded, _ := url.PathUnescape(item)
			isText = isText && utf8.ValidString(decoded)
		}
		if !isText {
			return fmt.Errorf("%s must be UTF-8", name)
		}
	}
	if err := checkPairs(attributes, variable(attributes), func(key, _ string) bool { return key != "" }); err != nil {
		e.ignored = append(e.ignored, err)
	}
	return nil
}

// checkNumbers keeps from the SDK the sizes that would make it panic, and the delay with which it would spin.
func checkNumbers() error {
	const most = 10_000_000
	timeout, _ := exporterVariable("TIMEOUT")
	for _, number := range []struct {
		name  string
		least int
	}{
		{timeout, 0}, {"OTEL_BSP_EXPORT_TIMEOUT", 0}, {"OTEL_BSP_SCHEDULE_DELAY", 1}, {"OTEL_BSP_MAX_QUEUE_SIZE", 1}, {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1},
	} {
		text := variable(number.name)
		if n, err := strconv.Atoi(text); text != "" && (err != nil || n < number.least || n > most) {
			return fmt.Errorf("%s must be a whole number from %d to %d, not %.80q", number.name, number.least, most, text)
		}
	}
	return nil
}
