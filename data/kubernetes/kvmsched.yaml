# SPDX-License-Identifier: GPL-2.0-only
# kvmsched on KubeVirt's nodes. docs/kubevirt.md explains it.
apiVersion: v1
kind: Namespace
metadata:
  name: kvmsched
  labels:
    # Only this level admits hostPID and host paths.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kvmsched, namespace: kvmsched}
# After a change: kubectl --namespace kvmsched rollout restart daemonset/kvmsched
data:
  # "metrics" only observes. "run" schedules too.
  command: metrics
  # Every address of the pod. The kubelet probes the first, which may be of IPv4 or of IPv6.
  listen: ":9750"
  kvmsched.conf: |
    [global]
    version = 1
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kvmsched, namespace: kvmsched}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: kvmsched}
  # A roll-out stops at the first node on which it does not stay up for a minute.
  minReadySeconds: 60
  template:
    metadata:
      labels: {app.kubernetes.io/name: kvmsched}
    spec:
      # Not its value: that turns false on a node that is being drained, and still has VMs.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: kubevirt.io/schedulable, operator: Exists}]
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostPID: true
      containers:
        - name: kvmsched
          image: localhost/kvmsched:0.2.0
          args: ["$(COMMAND)", "--listen", "$(LISTEN)"]
          env:
            - {name: COMMAND, valueFrom: {configMapKeyRef: {name: kvmsched, key: command}}}
            - {name: LISTEN, valueFrom: {configMapKeyRef: {name: kvmsched, key: listen}}}
            - {name: STATE_DIRECTORY, value: /var/lib/kvmsched}
          ports: [{name: metrics, containerPort: 9750}]
          # A pod with a bad configuration never gets ready, which stops a roll-out. It runs with the
          # last good settings meanwhile, where an init container would leave the node with none.
          startupProbe:
            exec: {command: [/usr/bin/kvmsched, check-config]}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 1000000
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 60
            timeoutSeconds: 30
          # No limit on CPU: the scheduler would hold its own daemon.
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN     # BPF, the types of kvm.ko, and the host's cgroup namespace
                - SYS_PTRACE    # the descriptors and pages of VMs
                - DAC_OVERRIDE  # their entries in /proc
                - SYS_NICE      # the affinity backend
            # The runtimes' own profiles forbid move_pages, and reading other pods' processes.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: config, mountPath: /etc/kvmsched.conf, subPath: kvmsched.conf, readOnly: true}
            - {name: state, mountPath: /run/kvmsched}
            - {name: lasting, mountPath: /var/lib/kvmsched}
            # Other pods have mounts below these two, which this one must let go when they end.
            - name: crio
              mountPath: /run/containers/storage/overlay-containers
              readOnly: true
              mountPropagation: HostToContainer
            - name: containerd
              mountPath: /run/containerd/io.containerd.runtime.v2.task
              readOnly: true
              mountPropagation: HostToContainer
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: debugfs, mountPath: /sys/kernel/debug, readOnly: true}
            - {name: securityfs, mountPath: /sys/kernel/security, readOnly: true}
            - {name: modules, mountPath: /sys/module}
      volumes:
        - {name: config, configMap: {name: kvmsched}}
        # The lock and the affinity journal outlive a pod.
        - {name: state, hostPath: {path: /run/kvmsched, type: DirectoryOrCreate}}
        # Burst credit and the last good settings outlive a boot.
        - {name: lasting, hostPath: {path: /var/lib/kvmsched, type: DirectoryOrCreate}}
        # The tags of VMs. A node has one of these runtimes, and the other's folder stays empty.
        - name: crio
          hostPath: {path: /run/containers/storage/overlay-containers, type: DirectoryOrCreate}
        - name: containerd
          hostPath: {path: /run/containerd/io.containerd.runtime.v2.task, type: DirectoryOrCreate}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: debugfs, hostPath: {path: /sys/kernel/debug, type: Directory}}
        - {name: securityfs, hostPath: {path: /sys/kernel/security, type: Directory}}
        # A pod's own /sys is read-only. On Linux 6.19 to 7.2.3, the daemon keeps
        # sched_ext/parameters/bypass_lb_intv_us at 0 while it runs, or core scheduling could hang
        # the node. The parent is mounted, since a kernel without that folder would start no pod.
        - {name: modules, hostPath: {path: /sys/module, type: Directory}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: kvmsched, namespace: kvmsched}
# The metrics name every tenant's VMs, so only Prometheus may ask. Nothing goes out.
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 9750}]
