package settings

import (
	"cmp"
	"encoding/xml"

	"trestle/proto/clusterpb"
)

const (
	analyticsVersion = "1.0"
	maxRetentionDays = 365
)

type serviceProperties struct {
	XMLName       xml.Name `xml:"StorageServiceProperties"`
	Logging       *logging
	HourMetrics   *metrics
	MinuteMetrics *metrics
	Cors          *cors
}

type logging struct {
	Version             string
	Read, Write, Delete bool
	RetentionPolicy     retentionPolicy
}

type metrics struct {
	Version         string
	Enabled         bool
	IncludeAPIs     *bool
	RetentionPolicy retentionPolicy
}

type retentionPolicy struct {
	Enabled bool
	Days    uint32 `xml:",omitempty"`
}

// DecodeProperties reads the body of Set Service Properties. Sections that it lacks are nil.
func DecodeProperties(body []byte) (properties *clusterpb.ServiceProperties, err error) {
	var document serviceProperties
	if err := decode(body, &document); err != nil {
		return nil, err
	}
	properties = &clusterpb.ServiceProperties{}
	if properties.Logging, err = document.Logging.proto(); err != nil {
		return nil, err
	}
	if properties.HourMetrics, err = document.HourMetrics.proto("HourMetrics"); err != nil {
		return nil, err
	}
	if properties.MinuteMetrics, err = document.MinuteMetrics.proto("MinuteMetrics"); err != nil {
		return nil, err
	}
	properties.Cors, err = document.Cors.proto()
	return properties, err
}

func (l *logging) proto() (*clusterpb.ServiceProperties_Logging, error) {
	if l == nil {
		return nil, nil
	}
	days, err := l.RetentionPolicy.days("Logging")
	return &clusterpb.ServiceProperties_Logging{
		Version: l.Version, Read: l.Read, Write: l.Write, Delete: l.Delete, RetentionDays: days,
	}, cmp.Or(err, checkVersion("Logging", l.Version))
}

func (m *metrics) proto(section string) (*clusterpb.ServiceProperties_Metrics, error) {
	if m == nil {
		return nil, nil
	}
	days, err := m.RetentionPolicy.days(section)
	return &clusterpb.ServiceProperties_Metrics{
		Version: m.Version, Enabled: m.Enabled, IncludeApis: m.Enabled && m.IncludeAPIs != nil && *m.IncludeAPIs, RetentionDays: days,
	}, cmp.Or(err, checkVersion(section, m.Version))
}

func checkVersion(section, version string) error {
	if version != "" && version != analyticsVersion {
		return invalid("The Version of %s must be %s, not %.20q.", section, analyticsVersion, version)
	}
	return nil
}

func (r retentionPolicy) days(section string) (uint32, error) {
	if !r.Enabled {
		return 0, nil
	}
	if r.Days < 1 || r.Days > maxRetentionDays {
		return 0, invalid("The RetentionPolicy of %s has %d Days; it needs 1 to %d.", section, r.Days, maxRetentionDays)
	}
	return r.Days, nil
}

// EncodeProperties returns the answer to Get Service Properties. A section that was never set shows as disabled.
func EncodeProperties(p *clusterpb.ServiceProperties) []byte {
	l := p.GetLogging()
	return encode(serviceProperties{
		Logging:       &logging{analyticsVersion, l.GetRead(), l.GetWrite(), l.GetDelete(), retentionOf(l.GetRetentionDays())},
		HourMetrics:   metricsOf(p.GetHourMetrics()),
		MinuteMetrics: metricsOf(p.GetMinuteMetrics()),
		Cors:          corsOf(p.GetCors()),
	})
}

func retentionOf(days uint32) retentionPolicy { return retentionPolicy{days > 0, days} }

func metricsOf(m *clusterpb.ServiceProperties_Metrics) *metrics {
	shown := &metrics{Version: analyticsVersion, Enabled: m.GetEnabled(), RetentionPolicy: retentionOf(m.GetRetentionDays())}
	if shown.Enabled {
		shown.IncludeAPIs = new(m.GetIncludeApis())
	}
	return shown
}
