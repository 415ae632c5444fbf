AWSTemplateFormatVersion: "2010-09-09"
Description: streamproc's DynamoDB tables, and the IAM roles of the Helm chart's two service accounts.

Parameters:
  OidcProvider:
    Description: The EKS cluster's OIDC issuer without https://, such as oidc.eks.us-east-1.amazonaws.com/id/ABC123
    Type: String
    AllowedPattern: "[A-Za-z0-9.-]+/[A-Za-z0-9/]+"
  KubernetesNamespace:
    Type: String
    Default: streamproc
    AllowedPattern: "[a-z0-9-]+"
  ServiceAccount:
    Description: The chart's service account. The setup hook's has -setup after it.
    Type: String
    Default: streamproc
    AllowedPattern: "[a-z0-9.-]+"
  TableName:
    Description: The chart's aws.table
    Type: String
    Default: llm-eval-decisions
    AllowedPattern: "[A-Za-z0-9_.-]{3,248}"
  ArchiveBucket:
    Description: The bucket of the chart's aws.archive, if there is one. It must not keep object versions.
    Type: String
    Default: ""
    AllowedPattern: "[a-z0-9.-]*"
  ArchivePrefix:
    Description: The prefix of the chart's aws.archive
    Type: String
    Default: archive
    AllowedPattern: "[A-Za-z0-9_./=-]*[A-Za-z0-9_.=-]"
  JudgeModel:
    Description: The Bedrock model's id, without the prefix of an inference profile
    Type: String
    Default: amazon.nova-pro-v1:0
  InferenceProfile:
    Description: The prefix, such as us or eu, if the judge calls the model through an inference profile
    Type: String
    Default: ""
  MskCluster:
    Description: For msk-iam, the NAME/UUID that ends the cluster's ARN
    Type: String
    Default: ""
  KafkaNamespace:
    Description: For msk-iam, the chart's kafka.namespace. The roles reach only names that start with it.
    Type: String
    Default: evals.
    AllowedPattern: "[A-Za-z0-9._-]+"

Conditions:
  UsesArchive: !Not [!Equals [!Ref ArchiveBucket, ""]]
  UsesProfile: !Not [!Equals [!Ref InferenceProfile, ""]]
  UsesMsk: !Not [!Equals [!Ref MskCluster, ""]]

Resources:
  Decisions:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Ref TableName
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: trace_id, AttributeType: S}
        - {AttributeName: decision_id, AttributeType: S}
        - {AttributeName: list_id, AttributeType: S}
        - {AttributeName: list_position, AttributeType: S}
      KeySchema:
        - {AttributeName: trace_id, KeyType: HASH}
        - {AttributeName: decision_id, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: lists
          KeySchema:
            - {AttributeName: list_id, KeyType: HASH}
            - {AttributeName: list_position, KeyType: RANGE}
          Projection:
            ProjectionType: INCLUDE
            NonKeyAttributes: [prompt_version, model_version, reasons, expires_at]
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}

  Totals:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${TableName}-totals
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: partition_key, AttributeType: S}
        - {AttributeName: sort_key, AttributeType: S}
      KeySchema:
        - {AttributeName: partition_key, KeyType: HASH}
        - {AttributeName: sort_key, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}

  PipelineRole:
    Type: AWS::IAM::Role
    Properties:
      # JSON text, because a key in YAML cannot take a parameter.
      AssumeRolePolicyDocument: !Sub |
        {"Version": "2012-10-17", "Statement": [{
          "Effect": "Allow",
          "Action": "sts:AssumeRoleWithWebIdentity",
          "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcProvider}"},
          "Condition": {"StringEquals": {
            "${OidcProvider}:aud": "sts.amazonaws.com",
            "${OidcProvider}:sub": "system:serviceaccount:${KubernetesNamespace}:${ServiceAccount}"}}}]}
      Policies:
        - PolicyName: store-and-judge
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:BatchWriteItem, dynamodb:DescribeTable, dynamodb:PutItem, dynamodb:Query]
                Resource: [!GetAtt Decisions.Arn, !Sub "${Decisions.Arn}/index/*", !GetAtt Totals.Arn]
              - Effect: Allow
                Action: [bedrock:InvokeModel]
                # A profile sends calls on to the model in other regions.
                Resource: !If
                  - UsesProfile
                  - - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:project/default
                    - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:inference-profile/${InferenceProfile}.${JudgeModel}
                    - !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/${JudgeModel}
                  - - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:project/default
                    - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/${JudgeModel}

  SetupRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: !Sub |
        {"Version": "2012-10-17", "Statement": [{
          "Effect": "Allow",
          "Action": "sts:AssumeRoleWithWebIdentity",
          "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcProvider}"},
          "Condition": {"StringEquals": {
            "${OidcProvider}:aud": "sts.amazonaws.com",
            "${OidcProvider}:sub": "system:serviceaccount:${KubernetesNamespace}:${ServiceAccount}-setup"}}}]}
      Policies:
        - PolicyName: check-tables
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:DescribeTable, dynamodb:DescribeTimeToLive]
                Resource: [!GetAtt Decisions.Arn, !GetAtt Totals.Arn]
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt Totals.Arn
                Condition:
                  ForAllValues:StringEquals: {dynamodb:LeadingKeys: [pseudonym-key]}

  ArchiveAccess:
    Type: AWS::IAM::Policy
    Condition: UsesArchive
    Properties:
      Roles: [!Ref PipelineRole, !Ref SetupRole]
      PolicyName: use-archive
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Without an unconditional ListBucket, S3 answers 403 instead of 404 for a missing log file.
          - Effect: Allow
            Action: [s3:ListBucket]
            Resource: !Sub arn:${AWS::Partition}:s3:::${ArchiveBucket}
          - Effect: Allow
            Action: [s3:AbortMultipartUpload, s3:DeleteObject, s3:GetObject, s3:PutObject]
            Resource: !Sub arn:${AWS::Partition}:s3:::${ArchiveBucket}/${ArchivePrefix}/*

  PipelineKafka:
    Type: AWS::IAM::RolePolicy
    Condition: UsesMsk
    Properties:
      RoleName: !Ref PipelineRole
      PolicyName: use-topics
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [kafka-cluster:Connect, kafka-cluster:WriteDataIdempotently]
            Resource: !Sub arn:${AWS::Partition}:kafka:${AWS::Region}:${AWS::AccountId}:cluster/${MskCluster}
          - Effect: Allow
            Action: [kafka-cluster:DescribeTopic, kafka-cluster:ReadData, kafka-cluster:WriteData]
            Resource: !Sub arn:${AWS::Partition}:kafka:${AWS::Region}:${AWS::AccountId}:topic/${MskCluster}/${KafkaNamespace}*
          - Effect: Allow
            Action: [kafka-cluster:AlterGroup, kafka-cluster:DescribeGroup]
            Resource: !Sub arn:${AWS::Partition}:kafka:${AWS::Region}:${AWS::AccountId}:group/${MskCluster}/${KafkaNamespace}*
          - Effect: Allow
            Action: [kafka-cluster:AlterTransactionalId, kafka-cluster:DescribeTransactionalId]
            Resource: !Sub arn:${AWS::Partition}:kafka:${AWS::Region}:${AWS::AccountId}:transactional-id/${MskCluster}/${KafkaNamespace}*

  SetupKafka:
    Type: AWS::IAM::RolePolicy
    Condition: UsesMsk
    Properties:
      RoleName: !Ref SetupRole
      PolicyName: create-topics
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [kafka-cluster:Connect]
            Resource: !Sub arn:${AWS::Partition}:kafka:${AWS::Region}:${AWS::AccountId}:cluster/${MskCluster}
          - Effect: Allow
            Action:
              - kafka-cluster:AlterTopic
              - kafka-cluster:AlterTopicDynamicConfiguration
              - kafka-cluster:CreateTopic
              - kafka-cluster:DescribeTopic
              - kafka-cluster:DescribeTopicDynamicConfiguration
            Resource: !Sub arn:${AWS::Partition}:kafka:${AWS::Region}:${AWS::AccountId}:topic/${MskCluster}/${KafkaNamespace}*

Outputs:
  PipelineRoleArn:
    Description: For the chart's serviceAccount.annotations
    Value: !GetAtt PipelineRole.Arn
  SetupRoleArn:
    Description: For the chart's setup.serviceAccount.annotations
    Value: !GetAtt SetupRole.Arn
