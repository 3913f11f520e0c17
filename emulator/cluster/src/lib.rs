//! Fakes of the kubelet, scheduler, controllers and OpenShift operators.
