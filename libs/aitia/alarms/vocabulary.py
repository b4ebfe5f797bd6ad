"""The words that need no mapping file. They are compared without case, spaces or punctuation."""

from aitia.alarms.mapping import Mapping, Rule, Severity
from aitia.alarms.records import State, fold

# Each built-in alarm type, with its names in Prometheus rules, SNMP traps, syslog and X.733.
_NAMES = {
    "LinkDown": "InterfaceDown IfDown PortDown IfOperDown IfOperStatusDown InterfaceOperDown LinkFailure "
    "NetworkInterfaceDown HostNetworkInterfaceDown SnmpInterfaceDown SNMP_TRAP_LINK_DOWN ETH_LINK_DOWN "
    "1.3.6.1.6.3.1.1.5.3",
    "LossOfSignal": "LOS RxLOS R_LOS ETH_LOS LossOfFrame LOF R_LOF LossOfLight SignalLoss OpticalLOS",
    "AdjacencyDown": "BgpSessionDown BgpPeerDown BgpNeighborDown BgpNeighbourDown BgpDown "
    "bgpBackwardTransition bgpBackwardTransNotification OspfNeighborDown OspfNbrDown OspfAdjacencyDown "
    "IsisAdjacencyDown IsisNeighborDown BfdSessionDown bfdSessDown LdpSessionDown mplsLdpSessionDown "
    "NeighborDown SessionDown RPD_OSPF_NBRDOWN RPD_ISIS_ADJDOWN communicationsProtocolError "
    "1.3.6.1.2.1.15.7.2 1.3.6.1.2.1.15.0.2",
    "LowLight": "LowRxPower RxPowerLow LowOpticalPower OpticalPowerLow OpticalRxPowerLow "
    "TransceiverRxPowerLow degradedSignal SignalDegrade receiverFailure receiveFailure",
    "InterfaceErrors": "CrcErrors FcsErrors InputErrors IfInErrors HighInterfaceErrors InterfaceErrorsHigh "
    "HighErrorRate NodeNetworkReceiveErrs NodeNetworkTransmitErrs HostNetworkReceiveErrors "
    "HostNetworkTransmitErrors framingError excessiveBER excessiveErrorRate",
    "CardFailure": "CardDown LineCardDown LineCardFailure ModuleDown ModuleFailure FpcOffline jnxFruFailed "
    "jnxFruOffline equipmentMalfunction adapterError processorProblem replaceableUnitProblem "
    "replaceableUnitMissing",
    "PowerAlarm": "powerProblem PowerFailure PowerLoss PowerLost MainsFailure commercialPowerFailure "
    "DyingGasp UpsOnBattery upsTrapOnBattery OnBattery PowerSupplyFailure jnxPowerSupplyFailure PsuFailure",
    "DeviceUnreachable": "InstanceDown HostDown NodeDown DeviceDown TargetDown HostUnreachable "
    "NodeUnreachable SnmpTargetDown SnmpDown PingFailed IcmpDown PrometheusTargetMissing",
    "OpticalLineAlarm": "MUT_LOS OtsLos OmsLos",
    "TransmitterAlarm": "TxFault transmitterFailure transmitFailure LaserFailure LowTxPower TxPowerLow",
    "LinkFlap": "InterfaceFlapping LinkFlapping PortFlapping NodeNetworkInterfaceFlapping",
    "DeviceRestart": "DeviceRebooted HostRebooted NodeRebooted",
    "PrefixDrop": "BgpPrefixDrop BgpPrefixesLow",
    "AdminDown": "InterfaceAdminDown",
    "ConfigChange": "ConfigChanged ConfigurationChange",
    "HighUtilisation": "HighUtilization InterfaceHighUtilization HighBandwidthUsage LinkSaturated "
    "HostNetworkInterfaceSaturated congestion",
    "Discards": "InterfaceDiscards OutputDrops IfOutDiscards queueSizeExceeded",
    "ProbeSlow": "HighLatency BlackboxSlowProbe BlackboxProbeSlowPing responseTimeExcessive",
    "ProbeFailed": "BlackboxProbeFailed EndpointDown ServiceDown",
}
_MOMENTARY = {
    "DeviceRestart": "coldStart warmStart 1.3.6.1.6.3.1.1.5.1 1.3.6.1.6.3.1.1.5.2",
    "ConfigChange": "ciscoConfigManEvent jnxCmCfgChange entConfigChange SYS-5-CONFIG_I UI_COMMIT",
}
_CLEARS = {
    "linkUp": "linkDown",
    "InterfaceUp": "InterfaceDown",
    "SNMP_TRAP_LINK_UP": "SNMP_TRAP_LINK_DOWN",
    "1.3.6.1.6.3.1.1.5.4": "1.3.6.1.6.3.1.1.5.3",
    "bgpEstablished": "bgpBackwardTransition",
    "bgpEstablishedNotification": "bgpBackwardTransNotification",
    "1.3.6.1.2.1.15.7.1": "1.3.6.1.2.1.15.7.2",
    "1.3.6.1.2.1.15.0.1": "1.3.6.1.2.1.15.0.2",
    "bfdSessUp": "bfdSessDown",
    "mplsLdpSessionUp": "mplsLdpSessionDown",
    "RPD_OSPF_NBRUP": "RPD_OSPF_NBRDOWN",
    "RPD_ISIS_ADJUP": "RPD_ISIS_ADJDOWN",
    "jnxFruOK": "jnxFruFailed",
    "jnxFruOnline": "jnxFruOffline",
    "jnxPowerSupplyOK": "jnxPowerSupplyFailure",
    "NodeUp": "NodeDown",
}
_THRESHOLDS = {
    "LowLight": "*rx*power*low* *low*rx*power* *optical*power*low* *low*optical*power*",
    "Discards": "*discard* *drop*",
    "InterfaceErrors": "*crc* *fcs* *error*",
    "HighUtilisation": "*traffic* *bandwidth*",
    "ProbeSlow": "*latency* *delay*",
}

TYPES = tuple(_NAMES)
# These concern a whole device, whichever part the alarm names.
DEVICE_TYPES = frozenset({"PowerAlarm", "DeviceUnreachable", "DeviceRestart", "ConfigChange"})

RULES: dict[str, tuple[Rule, ...]] = {
    **{name: (Rule(kind),) for kind, names in _NAMES.items() for name in (kind, *names.split())},
    **{name: (Rule(kind, momentary=True),) for kind, names in _MOMENTARY.items() for name in names.split()},
    **{name: (Rule(clears=raised),) for name, raised in _CLEARS.items()},
    "thresholdCrossed": tuple(
        Rule(kind, when={"specificProblem": pattern})
        for kind, patterns in _THRESHOLDS.items()
        for pattern in patterns.split()
    ),
}


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_SEVERITIES: dict[Severity, str] = {
    "critical": "critical crit emergency emerg fatal disaster page alert",
    "major": "major maj error err high",
    "minor": "minor min average medium",
    "warning": "warning warn low",
    "info": "info informational information notice none debug",
    "indeterminate": "indeterminate unknown",
    "clear": "clear cleared normal ok",
}
_SEVERITY_WORDS = {word: severity for severity, words in _SEVERITIES.items() for word in words.split()}

_STATES: dict[State, str] = {
    "raise": "raise raised active firing open set new problem uncleared updated acknowledged unacknowledged",
    "clear": "clear cleared resolved closed ok inactive recovered",
}
STATE_WORDS = {word: state for state, words in _STATES.items() for word in words.split()}

# In order of preference. `alarm_id` is last, as it is the type only in a table that has nothing better.
COLUMNS = {
    "time": _words(
        "time timestamp event_time start_timestamp start_time start starts_at raised raised_at raised_time "
        "raise_time alarm_raised_time first_occurrence first_occurred first_seen occurred occurred_on "
        "occurred_at occurrence_time occur_time alarm_time raised_on started started_at datetime date"
    ),
    "date": ("date",),
    "end": _words(
        "end end_timestamp end_time ends_at cleared_at cleared_on cleared_time clear_time alarm_cleared_time "
        "clearance_time recovery_time resolved_at ended ended_at"
    ),
    "device": _words(
        "device device_name device_id node node_name host hostname ne ne_name network_element alarm_source "
        "managed_object instance resource source"
    ),
    "component": _words("component interface port if_name card"),
    "alarm": _words(
        "alarm alarm_name alertname probable_cause alarm_condition alarm_type event_name trap event name "
        "type alarm_code alarm_id"
    ),
    "severity": _words("severity perceived_severity level"),
    "state": _words("state status alarm_state alarm_status"),
    "qualifier": _words("qualifier peer specific_problem"),
    "key": ("key",),
}
LABELS = {
    "device": _words(
        "device hostname host sysName node nodename router switch target agent_host source instance "
        "link circuit service site job"
    ),
    "component": _words("component ifName interface interface_name port ifDescr card slot ifIndex"),
    "qualifier": _words("qualifier peer neighbor neighbour peer_address bgpPeerRemoteAddr"),
    "alarm": ("alertname",),
    "severity": ("severity",),
}
HEARTBEATS = frozenset({"Watchdog", "DeadMansSwitch", "InfoInhibitor"})


def severities(mapping: Mapping) -> dict[str, Severity]:
    """What each folded word for a severity means, with the mapping's own."""
    return _SEVERITY_WORDS | {fold(word): meaning for word, meaning in mapping.severities.items() if meaning}


def label_names(field: str, preferred: str | tuple[str, ...]) -> tuple[str, ...]:
    return (*((preferred,) if isinstance(preferred, str) else preferred), *LABELS[field])
