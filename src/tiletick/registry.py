from tiletick.plugins.registry import ContractError as ContractError
