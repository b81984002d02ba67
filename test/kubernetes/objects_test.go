//go:build kubernetes && linux

package kubernetes

import (
	"io/fs"
	"slices"
)

// These are the parts of Kubernetes' objects that the tests read.

type metadata struct {
	Name, Namespace, UID       string
	Labels                     map[string]string
	DeletionGracePeriodSeconds *int
}

type pod struct {
	Metadata metadata
	Spec     struct {
		NodeName, RestartPolicy    string
		EnableServiceLinks         bool
		SecurityContext            struct{ RunAsUser, RunAsGroup, FSGroup int }
		ServiceAccountName         string
		ImagePullSecrets           []reference
		Containers, InitContainers []container
		Volumes                    []volume
	}
	Status struct {
		PodIP      string
		Conditions []condition
	}
}

type reference struct{ Name string }

type condition struct{ Type, Status string }

func (p pod) path() string {
	return "/api/v1/namespaces/" + p.Metadata.Namespace + "/pods/" + p.Metadata.Name
}

func (p pod) deleted() bool { return p.Metadata.DeletionGracePeriodSeconds != nil }

func (p pod) ready() bool {
	return !p.deleted() && slices.Contains(p.Status.Conditions, condition{"Ready", "True"})
}

type container struct {
	Name, Image string
	Args        []string
	Env         []struct {
		Name, Value string
		ValueFrom   *struct{ FieldRef struct{ FieldPath string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	SecurityContext struct{ ReadOnlyRootFilesystem bool }
	Lifecycle       struct {
		PreStop struct{ Sleep struct{ Seconds int } }
	}
	StartupProbe, LivenessProbe, ReadinessProbe *probe
}

type probe struct {
	HTTPGet                                         struct{ Path, Port string }
	PeriodSeconds, TimeoutSeconds, FailureThreshold int
}

type volume struct {
	Name   string
	Secret *struct {
		SecretName  string
		DefaultMode fs.FileMode
	}
	Projected *struct {
		Sources     []projection
		DefaultMode fs.FileMode
	}
	PersistentVolumeClaim *struct{ ClaimName string }
	EmptyDir              *struct{}
}

type projection struct {
	ConfigMap *struct {
		Name  string
		Items []struct{ Key, Path string }
	}
	ServiceAccountToken *struct{ Audience, Path string }
}

type secret struct {
	Metadata metadata
	Data     map[string][]byte
}

type service struct {
	Metadata metadata
	Spec     struct {
		ClusterIP string
		Ports     []struct{ Port int }
	}
}

type ingress struct {
	Metadata metadata
	Spec     struct {
		Rules []struct {
			Host string
			HTTP struct {
				Paths []struct{ Backend struct{ Service reference } }
			}
		}
	}
}

type endpointSlice struct {
	Endpoints []struct {
		Addresses  []string
		Hostname   string
		Conditions struct{ Ready bool }
	}
}

type selector struct{ MatchLabels map[string]string }

func (s selector) matches(labels map[string]string) bool {
	for key, value := range s.MatchLabels {
		if labels[key] != value {
			return false
		}
	}
	return true
}

type networkPolicy struct {
	Metadata metadata
	Spec     struct {
		PodSelector selector
		Ingress     []struct {
			From  []policyPeer
			Ports []struct {
				Protocol string
				Port     int
			}
		}
	}
}

type policyPeer struct{ PodSelector, NamespaceSelector *selector }
