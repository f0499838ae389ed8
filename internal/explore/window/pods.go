package window

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/local/pods"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

var workloads = []kube.Resource{kube.Deployments, kube.StatefulSets, kube.DaemonSets, kube.ReplicaSets, kube.Jobs}

// addedLabels are those that a controller gives a pod on top of its template's.
var addedLabels = []string{
	appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel,
	appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation,
}

// workload has the fields that they all share, and a few of a Job's.
type workload struct {
	Spec struct {
		Selector *metav1.LabelSelector  `json:"selector"`
		Template corev1.PodTemplateSpec `json:"template"`
		Suspend  bool                   `json:"suspend"`
		TTL      *int32                 `json:"ttlSecondsAfterFinished"`
	} `json:"spec"`
}

// podTemplate is the pods of a workload, or one bare pod.
type podTemplate struct {
	// Pod is what each of them looks like.
	*corev1.Pod
	owner *object
	// selector is nil for a bare pod.
	selector *metav1.LabelSelector
}

// templateOf returns the pods that a write asks for, or nil. Deleting a workload's pod asks for another.
func (s *Stage) templateOf(w *write) *podTemplate {
	owner := w.object
	switch {
	case w.creates() && owner.is(kube.Pods):
		return &podTemplate{Pod: as[corev1.Pod](owner), owner: owner}
	case w.deletes() && owner.is(kube.Pods):
		owner = s.topController(owner)
		if !owner.is(workloads...) || owner.is(kube.Jobs) || owner.DeletionTimestamp != nil {
			return nil
		}
	case !w.asksFor(workloads...):
		return nil
	}
	spec := as[workload](owner).Spec
	if spec.Suspend {
		return nil
	}
	spec.Template.Namespace = owner.Namespace
	return &podTemplate{Pod: &corev1.Pod{ObjectMeta: spec.Template.ObjectMeta, Spec: spec.Template.Spec}, owner: owner, selector: spec.Selector}
}

func (s *Stage) topController(o *object) *object {
	controller := metav1.GetControllerOf(o)
	if controller == nil {
		return o
	}
	if owner := s.stored(strings.ToLower(controller.Kind)+"s", o.Namespace, controller.Name); owner != nil {
		return s.topController(owner)
	}
	return o
}

func (t *podTemplate) has(pod *object) bool {
	if t.selector == nil {
		return pod.UID == t.UID
	}
	return pod.is(kube.Pods) && pod.Namespace == t.Namespace && selects(t.selector, pod.Labels)
}

// isCountedBy reports whether a request reads the ReplicaSets of a Deployment.
func (t *podTemplate) isCountedBy(r *Request) bool {
	isOwn := r.Name == "" && r.selects(t.Labels, addedLabels...) || strings.HasPrefix(r.Name, t.owner.Name+"-")
	return t.owner.is(kube.Deployments) && r.looks() && r.isOf(kube.ReplicaSets) && r.isIn(t.Namespace) && isOwn
}

// isAbout reports whether a request names one of the pods, or a set that would have them.
func (s *Stage) isAbout(r *Request, t *podTemplate) bool {
	switch {
	case !r.isOf(kube.Pods) || !r.isIn(t.Namespace):
		return false
	case r.Name == "":
		return r.selects(t.Labels, addedLabels...)
	}
	name := podName(r)
	if pod := s.stored(kube.Pods.Plural, t.Namespace, name); pod != nil {
		return t.has(pod) && pod.DeletionTimestamp == nil
	}
	return t.owner.is(kube.StatefulSets) && strings.HasPrefix(name, t.owner.Name+"-")
}

// podName leaves out the scheme and the port that a proxy's target may have.
func podName(r *Request) string {
	name := strings.TrimPrefix(strings.TrimPrefix(r.Name, "https:"), "http:")
	name, _, _ = strings.Cut(name, ":")
	return name
}

// step is one of the three things that a workload's pods do.
type step struct {
	symptom string
	isDone  func(before, after *corev1.Pod) bool
}

var (
	toExist = step{"its pods had not been created yet", func(before, after *corev1.Pod) bool {
		return before.UID == "" || before.DeletionTimestamp == nil && after.DeletionTimestamp != nil
	}}
	toBeReady = step{"its pods were not Ready yet", func(before, after *corev1.Pod) bool {
		return !kube.IsPodReady(before) && (kube.IsPodReady(after) || kube.HasPodEnded(after))
	}}
	toEnd = step{"its pods had not finished yet", func(before, after *corev1.Pod) bool {
		return !kube.HasPodEnded(before) && kube.HasPodEnded(after) && after.DeletionTimestamp == nil
	}}
)

// podsWindows keeps back the creation of a workload's pods, then their readiness, and then their end.
func podsWindows(s *Stage, w *write) []*window {
	template := s.templateOf(w)
	if template == nil {
		return nil
	}
	owner := template.owner
	steps := []step{toExist, toBeReady}
	if template.selector == nil {
		steps = steps[1:]
	}
	if template.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		steps = append(steps, toEnd)
	}
	var opened []*window
	for i, one := range steps {
		earlier := slices.Clone(opened)
		last := i == len(steps)-1
		next := &window{
			id: ID{Pods, owner.place()}, subject: owner, part: owner.Kind + one.symptom, template: template, symptom: one.symptom,
			postpones: func(next *write) bool {
				return next.after != nil && template.has(next.object) && one.isDone(as[corev1.Pod](next.before), as[corev1.Pod](next.after))
			},
			shows: func(r *Request) bool {
				return r.looks() && s.isAbout(r, template) || last && (r.looksAt(owner) || template.isCountedBy(r))
			},
			tooEarly: func(r *Request) bool {
				return r.isOf(kube.Pods) && slices.ContainsFunc(earlier, (*window).isOpen)
			},
			mayLookDone: !w.creates(),
			meets:       func(r *Request) bool { return r.reachesPod() && s.isAbout(r, template) },
			spoils:      (*Request).Failed,
			needs: func(other *window) bool {
				return slices.Contains(earlier, other) || s.podsNeed(template, other)
			},
			advice: always(template.wait()),
		}
		if i == 0 && template.selector != nil && !w.creates() {
			next.symptom = "its old pods had not been replaced or removed yet"
		}
		if !last {
			next.checks = template.existence(w.creates())
		}
		opened = append(opened, next)
	}
	return opened
}

func (t *podTemplate) wait() Wait {
	wait := waitFor(t.owner.String())
	switch {
	case ptr.Deref(as[workload](t.owner).Spec.TTL, 1) == 0:
		wait.For = "delete" // it is gone as soon as it has finished
	case t.selector == nil && simulation.RunsToAnEnd(t.Pod):
		wait.For = "jsonpath={.status.phase}=Succeeded"
	}
	return wait
}

// existence holds when some of a new workload's pods exist. For any other, it has no checks.
func (t *podTemplate) existence(isNew bool) []gate.Check {
	if !isNew || t.selector == nil {
		return []gate.Check{}
	}
	return Wait{Targets: []string{"pods"}, Namespace: t.Namespace, Selector: metav1.FormatLabelSelector(t.selector), For: "create"}.checks()
}

// podsNeed picks what can keep pods from being created, or from starting.
func (s *Stage) podsNeed(t *podTemplate, other *window) bool {
	switch other.id.Kind {
	case Account:
		return t.selector != nil && other.subject.Name == t.Namespace && cmp.Or(t.Spec.ServiceAccountName, "default") == "default"
	case Policy:
		return other.subject.is(kube.Quotas) && other.subject.Namespace == t.Namespace
	case CA:
		return other.subject.Namespace == t.Namespace && slices.Contains(kube.MountedSecrets(t.Spec), other.secret)
	case Webhook:
		return t.selector != nil && s.admitsPods(other.silence.service, t.Pod)
	case CRD:
		return s.runsBackend(t.Pod) // an operator is not ready until its caches are
	}
	return false
}

// runsBackend reports whether a real program runs for a pod.
func (s *Stage) runsBackend(pod *corev1.Pod) bool {
	return slices.ContainsFunc(s.backends, func(backend simulation.Backend) bool {
		if backend.Image == "" {
			return s.leadsTo(backend.Namespace, backend.Service, pod)
		}
		return slices.ContainsFunc(pods.Containers(pod), func(c corev1.Container) bool { return backend.HasImage(c.Image) })
	})
}

// leadsTo reports whether a stored Service selects a pod.
func (s *Stage) leadsTo(namespace, name string, pod *corev1.Pod) bool {
	return pod.Namespace == namespace && kube.Selects(as[corev1.Service](s.stored(serviceFolder, namespace, name)), labels.Set(pod.Labels))
}

const serviceFolder = "services/specs"
